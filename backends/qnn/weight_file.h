#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <vector>

#include "assay/runtime/platform/file.h"
#include "assay/runtime/program/program.h"

namespace assay::qnn {

/// A matrix as the NPU multiplies it: weight = code * multiplier of its block * scale of its output.
struct NpuMatrix {
  int inputs = 0;
  int outputs = 0;
  int bits = 0;                           ///< 4 or 8.
  int block = 0;                          ///< Inputs that share a multiplier; 0 when there are none.
  std::uint64_t offset = 0;               ///< Of the signed codes in the file, as [input, output].
  std::vector<std::uint8_t> multipliers;  ///< From 1 to 16, as [block, output].
  std::vector<float> scales;

  std::uint64_t bytes() const { return (static_cast<std::uint64_t>(inputs) * outputs * bits + 7) / 8; }
};

/// The matrices of some nodes, written one at a time as ONNX external data. All of a shard's graphs read it.
class WeightFile {
 public:
  WeightFile(const Graph& graph, const Weights& weights, int begin, int end, std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const NpuMatrix& matrix(int tensor) const { return matrices_.at(tensor); }

 private:
  std::filesystem::path path_;
  std::map<int, NpuMatrix> matrices_;
};

}  // namespace assay::qnn
