#include "assay/exporters/streamed_head.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "assay/backends/cpu/workspace.h"
#include "assay/backends/native/native.h"
#include "assay/exporters/model/decoder.h"
#include "assay/exporters/quantization/encoder.h"

namespace assay {
namespace {

constexpr int slice_ids = 1024;

/// Some rows of a checkpoint's matrix, as floats for the native kernels.
class Slice : public Weights {
 public:
  Slice(const Checkpoint& checkpoint, const Tensor& whole, int first, ThreadPool& pool)
      : tensor_{whole.name, std::min(slice_ids, whole.rows - first), whole.columns, {}, Layout::panels},
        memory_(tensor_.bytes()) {
    const auto source = [&](int row, std::span<float> values) {
      checkpoint.read(whole.name, first + row, values);
    };
    encode_tensor(tensor_, source, {}, pool, [&](std::uint64_t offset, auto bytes) {
      std::memcpy(memory_.data() + offset, bytes.data(), bytes.size());
    });
  }

  const Tensor& tensor() const { return tensor_; }
  const std::byte* data(const Tensor& /*tensor*/) const override { return memory_.data(); }

 private:
  Tensor tensor_;
  Mapping memory_;
};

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
    const Slice slice(checkpoint, head, first, pool);
    const Rows y{logits.data(), tokens, slice.tensor().rows};
    kernels->prepare(std::array{&slice.tensor()}, slice)->run(x, {&y, 1});
    sink(first, y);
  }
}

}  // namespace assay
