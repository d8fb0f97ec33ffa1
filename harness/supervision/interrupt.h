#pragma once

#include <csignal>
#include <stdexcept>

namespace assay {

class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

/// While one exists, Ctrl-C and SIGTERM make whatever waits for a process or a lock throw Interrupted, so
/// that files are cleaned up on the way out. A second signal ends the process at once.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  struct sigaction old_interrupt_{};
  struct sigaction old_terminate_{};
};

/// While one exists, this thread is not interrupted, so that cleaning up can run commands.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

void throw_if_interrupted();

/// Sleeps, unless it is interrupted.
void pause_for(double seconds);

}  // namespace assay
