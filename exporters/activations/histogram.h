#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace assay {

/// An interval that holds zero.
struct Range {
  float low = 0;
  float high = 0;

  float width() const { return high - low; }
  bool operator==(const Range&) const = default;
};

/// Counts values by their sign, exponent and first four bits. So it needs no range in advance, resolves any
/// magnitude to 6%, and does not depend on the order of the values.
class Histogram {
 public:
  void add(std::span<const float> values);

  /// The narrowest part of `seen`, the range of the values, that leaves out at most `share` of them a side.
  Range without_tails(Range seen, double share) const;

  /// The part of `seen` that gives the least squared error when cut into `steps`, and the rest is clipped.
  Range least_error(Range seen, int steps) const;

 private:
  std::vector<std::uint64_t> counts_;
};

}  // namespace assay
