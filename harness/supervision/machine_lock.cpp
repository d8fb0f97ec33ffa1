#include "assay/harness/supervision/machine_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <chrono>
#include <string>
#include <system_error>
#include <thread>

#include "assay/harness/supervision/child.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace {

using namespace std::chrono_literals;

thread_local int locks_held = 0;

/// Not in $TMPDIR, which differs between users. Reading a file is enough to lock it.
Descriptor open_lock(const std::string& suffix) {
  const std::string path = environment("ASSAY_LOCK", "/tmp/assay.lock") + suffix;
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  // With O_CREAT alone, the kernel may refuse another user's file in /tmp.
  if (Descriptor created(open(path.c_str(), flags | O_CREAT | O_EXCL, 0444)); created.is_open()) {
    fchmod(created.number(), 0444);
    return created;
  }
  Descriptor existing(open(path.c_str(), flags));
  if (existing.is_open()) return existing;
  throw std::system_error(errno, std::generic_category(),
                          "cannot open " + path + " (ASSAY_LOCK names another)");
}

/// Polls, so that it can say why nothing is happening.
void acquire(const Descriptor& file, int mode) {
  const auto explain_at = std::chrono::steady_clock::now() + 3s;
  for (bool explained = false; flock(file.number(), mode | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK)
      throw std::system_error(errno, std::generic_category(), "cannot lock the machine");
    throw_if_interrupted();
    if (!explained && std::chrono::steady_clock::now() > explain_at) {
      fmt::print(stderr, "waiting for another Assay on this machine, so that neither disturbs a timing\n");
      explained = true;
    }
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace

MachineLock::MachineLock(For purpose) {
  if (locks_held == 0 && environment(supervised_variable).empty()) {
    // Whoever waits holds the queue, so a stream of overlapping work cannot keep a timing out for ever.
    const Descriptor queue = open_lock(".queue");
    acquire(queue, LOCK_EX);
    file_ = open_lock("");
    acquire(file_, purpose == For::timing ? LOCK_EX : LOCK_SH);
  }
  ++locks_held;
}

MachineLock::~MachineLock() { --locks_held; }

}  // namespace assay
