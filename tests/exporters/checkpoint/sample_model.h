#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/exporters/checkpoint/implied_tensors.h"
#include "assay/exporters/checkpoint/random_checkpoint.h"
#include "scratch.h"

namespace assay::sample {

struct Values {
  Shape shape;
  std::vector<float> data;

  bool operator==(const Values&) const = default;
};

using Weights = std::map<std::string, Values>;

inline const std::string embedding = "model.embed_tokens.weight";
inline const std::string head = "lm_head.weight";

inline ModelConfig config() {
  return {
      .vocabulary = 40, .width = 64, .layers = 1, .heads = 8, .kv_heads = 2, .head_dim = 8, .ffn_width = 96};
}

inline Weights read_weights(const Checkpoint& checkpoint) {
  Weights weights;
  for (const auto& [name, shape] : implied_tensors(checkpoint.config())) {
    weights[name] = {shape, std::vector<float>(shape.size() == 1 ? shape[0] : shape[0] * shape[1])};
    checkpoint.read(name, 0, weights[name].data);
  }
  return weights;
}

inline Weights random_weights(const ModelConfig& config, DType type = DType::fp32, std::uint64_t seed = 1) {
  const Scratch scratch;
  write_random_checkpoint(config, scratch.path(), type, seed);
  return read_weights(*Checkpoint::open(scratch.path()));
}

inline std::string_view bytes_of(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

inline std::string open_refusal(const std::filesystem::path& path, const std::filesystem::path& params = {}) {
  return refusal([&] { read_weights(*Checkpoint::open(path, params)); });
}

/// Hands `write` many damaged copies of `bytes`, each cut short or changed within the first `reach` bytes.
/// Returns how many are refused with a message that names a file; anything but that or success fails the
/// test.
template <class Write>
int count_refusals(const std::filesystem::path& folder, const std::string& bytes, std::size_t reach,
                   int trials, Write write) {
  std::mt19937 random(7);
  int refused = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::string damaged = bytes;
    for (int flips = 1 + trial % 3; flips > 0; --flips) damaged[random() % reach] ^= 1 << random() % 8;
    write(trial % 5 == 0 ? bytes.substr(0, random() % bytes.size()) : damaged);
    const std::string message = open_refusal(folder);
    if (message == "(accepted)") continue;
    EXPECT_THAT(message, testing::HasSubstr(folder.string()));
    ++refused;
  }
  return refused;
}

}  // namespace assay::sample
