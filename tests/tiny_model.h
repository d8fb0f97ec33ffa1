#pragma once

#include <cmath>
#include <random>
#include <vector>

#include "assay/backends/backends.h"
#include "assay/exporters/checkpoint/random_checkpoint.h"
#include "assay/exporters/export.h"
#include "numbers.h"
#include "scratch.h"

namespace assay {

/// Small, but with grouped heads, and widths that no group size or vector divides.
inline ModelConfig tiny_config() {
  return {.vocabulary = 211,
          .width = 72,
          .layers = 2,
          .heads = 8,
          .kv_heads = 2,
          .head_dim = 8,
          .ffn_width = 300};
}

inline std::vector<Token> random_tokens(int count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % tiny_config().vocabulary);
  return tokens;
}

/// The logits that follow every token, fed `chunk` at a time.
inline std::vector<float> all_logits(Session& session, std::span<const Token> tokens,
                                     std::size_t chunk = 1 << 20) {
  std::vector<float> logits;
  for (std::size_t first = 0; first < tokens.size(); first += chunk) {
    const auto some = tokens.subspan(first, std::min(chunk, tokens.size() - first));
    const std::span<float> rows = session.feed(some, static_cast<int>(some.size())).all();
    logits.insert(logits.end(), rows.begin(), rows.end());
  }
  return logits;
}

/// A random checkpoint in a scratch folder, and programs exported from it.
class TinyModel {
 public:
  explicit TinyModel(const ModelConfig& config = tiny_config()) {
    write_random_checkpoint(config, folder_ / "model");
    checkpoint_ = Checkpoint::open(folder_ / "model");
  }

  const Scratch& folder() const { return folder_; }
  const Checkpoint& checkpoint() const { return *checkpoint_; }

  /// Calibrates when the recipe cannot do without.
  std::filesystem::path program(const Settings& settings = {}) {
    ExportOptions options{.recipe = Recipe::parse(settings), .threads = 1};
    Calibration calibration;
    if (options.recipe.needs_calibration()) {
      calibration = calibrate(*checkpoint_, random_tokens(256, 99), {.threads = 1});
      options.calibration = &calibration;
    }
    std::filesystem::path path = folder_ / std::to_string(++programs_);
    export_program(*checkpoint_, options, path);
    return path;
  }

  Session session(const Settings& settings = {}, int threads = 1) {
    return open_session(program(settings), threads);
  }

 private:
  Scratch folder_;
  std::unique_ptr<Checkpoint> checkpoint_;
  int programs_ = 0;
};

}  // namespace assay
