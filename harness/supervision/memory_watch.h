#pragma once

#include <cstdint>
#include <vector>

#include "assay/results/record.h"
#include "assay/runtime/platform/memory.h"

namespace assay {

/// The most memory that a process and its children held. The kernel keeps the total's high-water mark; the
/// parts are sampled, and so are lower bounds.
struct MemoryPeaks {
  std::uint64_t total = 0;
  std::uint64_t anonymous = 0;
  std::uint64_t file_backed = 0;
};

/// Follows the memory of a process and its descendants.
class MemoryWatch {
 public:
  static constexpr std::size_t max_trace_points = 64;

  /// Takes a reading, `seconds` after the process started.
  void sample(int process, double seconds);

  /// Adds a reading that was taken elsewhere.
  void add(const MemoryUse& use, double seconds);

  const MemoryPeaks& peaks() const { return peaks_; }

  /// Thinned as it grows, always keeping the higher reading.
  const std::vector<TracePoint>& trace() const { return trace_; }

 private:
  void add_to_trace(const TracePoint& point);

  MemoryPeaks peaks_;
  std::vector<TracePoint> trace_;
  int readings_per_point_ = 1;
  int readings_in_last_point_ = 1;
};

/// How many processes the kernel has killed for lack of memory since it started.
std::uint64_t kernel_oom_kills();

}  // namespace assay
