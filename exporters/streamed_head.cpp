#include "assay/exporters/streamed_head.h"

#include <algorithm>
#include <array>

#include "assay/backends/cpu/workspace.h"
#include "assay/backends/native/native.h"
#include "assay/exporters/model/decoder.h"
#include "assay/exporters/quantization/encoded_weights.h"

namespace assay {
namespace {

constexpr int slice_ids = 1024;

}  // namespace

void stream_head(const Checkpoint& checkpoint, std::span<const float> inputs, int threads,
                 const std::function<void(Token first, Rows logits)>& sink) {
  const Graph graph = build_decoder(checkpoint.config());
  const Tensor& head = graph.tensors[graph.nodes.back().tensors[0]];
  const int tokens = static_cast<int>(inputs.size()) / head.columns;
  ThreadPool pool(threads);
  const std::unique_ptr<Kernels> kernels = native_kernels(pool);
  Workspace input_memory;
  const Rows x{input_memory.reserve<float>(inputs.size()), tokens, head.columns};
  std::ranges::copy(inputs, x.data);

  std::vector<float> logits(static_cast<std::size_t>(tokens) * slice_ids);
  for (Token first = 0; first < head.rows; first += slice_ids) {
    const Tensor slice{head.name, std::min(slice_ids, head.rows - first), head.columns, {}, Layout::panels};
    const RowSource rows = [&](int row, std::span<float> values) {
      checkpoint.read(head.name, first + row, values);
    };
    const EncodedWeights weights([&](const Tensor&) { return TensorInput{rows}; }, pool);
    const Rows y{logits.data(), tokens, slice.rows};
    kernels->prepare(std::array{&slice}, weights)->run(x, {&y, 1});
    sink(first, y);
  }
}

}  // namespace assay
