#pragma once

#include <stdexcept>
#include <string>

#include "assay/runtime/platform/memory.h"

namespace assay {

/// A device or the link to it failed, which says nothing about the code under test.
class DeviceFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// How a process ended: by a signal if that is not 0, else with a status.
struct Termination {
  int signal = 0;
  int status = 0;
};

/// A process on another machine, whose standard streams a local child carries. It ends with this object.
/// Any method may throw DeviceFault.
class FarEnd {
 public:
  virtual ~FarEnd() = default;

  /// What the child must be sent to start the process.
  virtual std::string opening() const = 0;

  /// Is given each line of output, until it says that the process has started.
  virtual bool announces_start(const std::string& line) = 0;

  /// With its descendants'.
  virtual MemoryUse memory() = 0;

  /// SIGSTOP, SIGCONT or SIGKILL, for its whole group.
  virtual void signal(int number) = 0;

  /// Whether the kernel has killed anything for lack of memory since the start.
  virtual bool saw_oom_kill() = 0;

  /// Once the child has ended, takes from its log how the process did.
  virtual Termination termination(std::string& log) = 0;
};

}  // namespace assay
