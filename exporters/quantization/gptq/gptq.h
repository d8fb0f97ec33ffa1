#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <span>
#include <vector>

#include "assay/exporters/quantization/encoder.h"
#include "assay/runtime/progress.h"

namespace assay {

struct GptqOptions {
  std::span<const std::vector<Token>> sequences;
  std::filesystem::path spill_folder;  ///< For activations beyond `memory_bytes`.
  Progress progress;
  std::size_t memory_bytes = std::size_t{1} << 30;  ///< Just holds those of 16,384 tokens in SmolLM2-1.7B.
};

/// Encodes the weights of every quantized linear, in the order in which they run, and returns those tensors'
/// indices. The sequences pass through the float model and the quantized one together. Each linear is
/// refitted to undo the error so far (Qronos), then rounded so that its errors cancel on such inputs (GPTQ).
///
/// `inputs` has one for each of the graph's tensors. Throws InputError, naming the node, when activations are
/// not finite.
std::set<int> encode_with_gptq(const Graph& graph, std::span<const TensorInput> inputs,
                               const GptqOptions& options, ThreadPool& pool,
                               const std::function<ByteSink(const Tensor&)>& sink_for);

}  // namespace assay
