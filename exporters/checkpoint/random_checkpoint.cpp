#include "assay/exporters/checkpoint/random_checkpoint.h"

#include <algorithm>
#include <cmath>

#include "assay/exporters/checkpoint/hugging_face.h"
#include "assay/exporters/checkpoint/implied_tensors.h"
#include "assay/exporters/checkpoint/safetensors.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace {

/// Nearly normal values from SplitMix64. Unlike the standard distributions, they are the same everywhere.
class Noise {
 public:
  explicit Noise(std::uint64_t seed) : state_(seed) {}

  void fill(std::span<float> values, float mean, float deviation) {
    // The sum of four uniform 16-bit numbers has this mean and standard deviation.
    constexpr int sum_mean = 2 * 0xffff;
    const float scale = deviation / (0x1p16F / std::sqrt(3.F));
    for (float& value : values) {
      const std::uint64_t bits = next();
      const std::uint64_t pairs = (bits & 0xffff0000ffff) + (bits >> 16 & 0xffff0000ffff);
      const auto sum = static_cast<int>((pairs + (pairs >> 32)) & 0xffffffff);
      value = mean + static_cast<float>(sum - sum_mean) * scale;
    }
  }

 private:
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
};

void write_values(const StoredTensor& tensor, std::uint64_t seed, const OutputFile& file) {
  const bool is_matrix = tensor.shape.size() == 2;
  const float mean = is_matrix || tensor.name.ends_with(".bias") ? 0 : 1;
  const float deviation = is_matrix ? 1 / std::sqrt(static_cast<float>(tensor.columns())) : 0.1F;
  Noise noise(std::stoull(hash_of(fmt::format("{} {}", seed, tensor.name)).substr(0, 16), nullptr, 16));

  const std::int64_t total = tensor.rows() * tensor.columns();
  std::vector<float> values;
  std::vector<std::byte> stored;
  for (std::int64_t done = 0; done < total; done += std::ssize(values)) {
    values.resize(std::min<std::int64_t>(total - done, 1 << 16));
    stored.resize(values.size() * size_of(tensor.type));
    noise.fill(values, mean, deviation);
    narrow(tensor.type, values, stored.data());
    file.write(tensor.offset + done * size_of(tensor.type), stored);
  }
}

}  // namespace

void write_random_checkpoint(const ModelConfig& config, const std::filesystem::path& folder, DType type,
                             std::uint64_t seed) {
  validate_config(config, "the random model");
  std::vector<StoredTensor> tensors;
  for (const auto& [name, shape] : implied_tensors(config)) {
    tensors.push_back({.name = name, .type = type, .shape = shape});
  }
  const std::string header = lay_out_safetensors(tensors);

  std::filesystem::create_directories(folder);
  const std::uint64_t bytes = tensors.back().offset + tensors.back().extent_bytes();
  if (const std::uint64_t room = std::filesystem::space(folder).available; bytes > room) {
    throw std::runtime_error(
        fmt::format("{}: the random model needs {} bytes, and {} are free", folder.string(), bytes, room));
  }
  OutputFile weights(folder / "model.safetensors");
  weights.write(0, std::as_bytes(std::span(header)));
  for (const StoredTensor& tensor : tensors) write_values(tensor, seed, weights);
  weights.commit();
  write_file(folder / "config.json", hugging_face_config_text(config));
}

}  // namespace assay
