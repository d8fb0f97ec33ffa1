#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/progress.h"

namespace assay {

/// What an observer saw in each channel of one value.
struct ChannelStatistics {
  std::vector<float> mean_square;
  std::vector<float> max_abs;
};

/// The float model's activation statistics on some text. It depends on no recipe, so exports can share one.
struct Calibration {
  std::map<std::string, ChannelStatistics> values;  ///< By the name of the node that gives the value.
  std::vector<std::vector<Token>> sequences;        ///< The text as the model saw it, each from position 0.
  int tokens = 0;
  std::string tokens_hash;

  void save(const std::filesystem::path& path) const;
  static Calibration load(const std::filesystem::path& path);
};

struct CalibrationOptions {
  int sequence_length = 512;  ///< The tokens are cut into sequences of at most this many.
  int chunk = 256;            ///< Tokens in one forward pass through the KV cache.
  std::optional<Token> bos;   ///< Put before each sequence that does not start with it.
  int threads = 0;            ///< 0 means default_threads().
  Progress progress;
};

/// Fewer tokens than this say too little about ranges, and are refused.
constexpr int min_calibration_tokens = 32;

/// Holds one block's weights at a time. Throws InputError on too few tokens or non-finite activations.
Calibration calibrate(const Checkpoint& checkpoint, std::span<const Token> tokens,
                      const CalibrationOptions& options = {});

}  // namespace assay
