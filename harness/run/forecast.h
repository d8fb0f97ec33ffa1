#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "assay/exporters/checkpoint/model_config.h"
#include "assay/harness/matrix/cell.h"

namespace assay {

/// What can be said of a cell without running it or downloading its model.
struct Forecast {
  std::string skipped;      ///< Why this build would skip it; empty if it would not.
  std::uint64_t bytes = 0;  ///< Of its weights and its KV cache when full; 0 when unknown.
  std::string note;
};

/// Reads each model's settings once.
class Forecaster {
 public:
  Forecast forecast(const Cell& cell);

 private:
  std::map<std::string, std::optional<ModelConfig>> configs_;
};

}  // namespace assay
