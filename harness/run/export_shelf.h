#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <mutex>
#include <tuple>

#include "assay/harness/run/runner.h"

namespace assay {

/// Exports a cell once for all the devices that run it. A program waits here for the slower devices while the
/// shelf has room; otherwise they export it again.
class ExportShelf {
 public:
  explicit ExportShelf(Runner& runner) : runner_(runner) {}

  /// Announces one later take().
  void expect(const Cell& cell) { ++slots_[key_of(cell)].takers; }

  /// May be called from several threads.
  Evaluation take(const Cell& cell);

 private:
  using Key = std::tuple<Settings, std::uint64_t, double>;

  struct Slot {
    int takers = 0;
    std::shared_future<Evaluation> exported;
    double bytes = 0;
  };

  static Key key_of(const Cell& cell) {
    return {cell.settings, cell.limits.memory_bytes, cell.limits.seconds};
  }

  Runner& runner_;
  std::mutex mutex_;
  std::map<Key, Slot> slots_;
  double bytes_ = 0;
};

}  // namespace assay
