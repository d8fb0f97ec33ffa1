#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "assay/harness/protocol/messages.h"

namespace assay {

/// The one job of a worker process, from open to close.
class Stage {
 public:
  virtual ~Stage() = default;

  /// Answers a measure request, or throws unknown_measure().
  virtual Reply measure(const Request& request) = 0;
};

/// Starts a stage for an open request, and fills in the reply. Throws InputError on an unknown setting.
using OpenStage = std::function<std::unique_ptr<Stage>(const Request& request, Reply& reply)>;

/// Thrown by a stage that does not support the cell, which is then skipped for this reason.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline Unsupported unknown_measure(const Request& request) {
  return Unsupported("this stage cannot measure \"" + request.what + "\"");
}

/// Holds the conversation on standard input and output, and returns the exit status. Meanwhile, whatever this
/// process or its children print goes to the log, and they read an empty input. An exception becomes a reply:
/// std::bad_alloc means out of memory, and a std::system_error for a full disk blames the machine.
int serve(const OpenStage& open);

}  // namespace assay
