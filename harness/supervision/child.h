#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "assay/harness/supervision/descriptor.h"
#include "assay/harness/supervision/far_end.h"
#include "assay/harness/supervision/launch.h"

namespace assay {

/// Is in the environment of every process that Assay starts.
constexpr const char* supervised_variable = "ASSAY_SUPERVISED";

/// A local process in a group of its own. The group is killed with this object, or when this process dies.
class Child {
 public:
  /// Throws std::system_error when the machine cannot make a process.
  explicit Child(const Launch& launch);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t id() const { return id_; }

  /// Why the program could not be started, or empty if it was.
  const std::string& start_error() const { return start_error_; }

  /// Nothing while it runs.
  std::optional<Termination> termination() const;

  /// Signals the whole group.
  void signal(int number) const;

  // Our ends of its standard streams. `input` is a socket, so that writing to it can be kept from raising
  // SIGPIPE.
  Descriptor input;
  Descriptor output;
  Descriptor log;

 private:
  void start_keeper();
  void end();

  pid_t id_ = 0;
  pid_t keeper_ = 0;
  Descriptor lifeline_;
  std::string start_error_;
};

}  // namespace assay
