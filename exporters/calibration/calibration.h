#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/backend.h"
#include "assay/runtime/progress.h"

namespace assay {

/// What an observer saw in each channel of one value.
struct ChannelStatistics {
  std::vector<float> mean_square;
  std::vector<float> max_abs;
  std::vector<float> later_max_abs;  ///< Without each sequence's first token, which may be far the largest.
};

/// By the name of the node that gives the value.
using ModelStatistics = std::map<std::string, ChannelStatistics>;

/// The float model's activation statistics on some text. It depends on no recipe, so exports can share one.
struct Calibration {
  ModelStatistics values;
  std::vector<std::vector<Token>> sequences;  ///< The text as the model saw it, each from position 0.
  int tokens = 0;
  std::string tokens_hash;
  std::string source;  ///< What the text is, for people; may be empty.

  /// Throws InputError when this calibration was made with another model.
  const ChannelStatistics& statistics_of(const Node& node) const;

  void save(const std::filesystem::path& path) const;
  static Calibration load(const std::filesystem::path& path);
};

struct CalibrationOptions {
  int sequence_length = 512;  ///< The tokens are cut into sequences of at most this many.
  int chunk = 512;            ///< Tokens in one forward pass through the KV cache.
  std::optional<Token> bos;   ///< Put before each sequence that does not start with it.
  int threads = 0;            ///< 0 means default_threads().
  Progress progress;

  /// Statistics come from about this many of the tokens, in sequences from all over the text.
  int observed_tokens = std::numeric_limits<int>::max();

  /// Also sees each chunk of every value but the logits. There is never any padding.
  std::function<void(int position, int node, Rows value)> watch;
};

/// Fewer tokens than this say too little about ranges, and are refused.
constexpr int min_calibration_tokens = 32;

/// What CalibrationOptions::observed_tokens need be, when the calibration is for this recipe alone.
int tokens_worth_observing(const Recipe& recipe);

/// Holds one block's weights at a time. Throws InputError on too few tokens or non-finite activations.
Calibration calibrate(const Checkpoint& checkpoint, std::span<const Token> tokens,
                      const CalibrationOptions& options = {});

/// The pass that calibrate() makes, over sequences that are cut already. It observes the input of every
/// linear and attention.
ModelStatistics observe_channels(const Checkpoint& checkpoint, std::span<const std::vector<Token>> sequences,
                                 const CalibrationOptions& options);

}  // namespace assay
