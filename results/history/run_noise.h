#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "assay/results/history/history.h"

namespace assay {

/// How much one run differs from the next, which a single run's own samples cannot show.
class RunNoise {
 public:
  explicit RunNoise(const History& history);

  /// The log ratio that 95% of a cell's recent pairs of consecutive like runs stay within. Nothing when there
  /// are fewer than 20 pairs.
  std::optional<double> usual_jump(const CellRecord& cell, const std::string& metric) const;

 private:
  std::map<std::tuple<std::string, std::string, std::string>, double>
      jumps_;  ///< By identity, device, metric.
};

}  // namespace assay
