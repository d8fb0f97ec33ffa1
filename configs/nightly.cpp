// A real model on both fast CPU back ends, and a few cells of every other. It is sized to take about ten
// minutes on two cores.

#include <assay/matrix.h>

using namespace assay::matrix;

namespace {

constexpr int windows = 4;
constexpr int window = 256;

const Table base = Table{}
                       .models({"HuggingFaceTB/SmolLM2-135M-Instruct"})
                       .backends({xnnpack})
                       .workloads({{.prompt = 64, .generate = 8, .windows = windows, .window = window}})
                       .memory_cap(2_GiB)
                       .deadline_seconds(300)
                       .expect(export_peak_bytes <= 96_MiB);

/// Without a cache, each generated token costs a whole prefill.
Table without_cache(const Table& table) {
  return table.kv_modes({kv::off}).workloads(
      {{.prompt = 16, .generate = 2, .windows = windows, .window = window}});
}

}  // namespace

int main() {
  // Perplexity needs no reference, so it also catches a fault that the float model shares.
  const Table floats = base.expect(perplexity <= 15.5);
  const Table eight_bit = base.qmodes({int8}).expect(perplexity <= 16, file_bytes <= 140_MiB);
  const Table four_bit = base.qmodes({q8da4w}).expect(file_bytes <= 95_MiB);
  const Table fine_groups = four_bit.group_sizes({32, 64})
                                .expect_where([](const Cell& c) { return c.group_size == 32; }, kl <= 0.28)
                                .expect(kl <= 0.36, perplexity <= 21);
  const Table ours = base.backends({native}).dtypes({fp16});

  // Where these are emulated, a real model would take minutes a cell.
  const Table small = Table{}
                          .models({"bundled"})
                          .workloads({{.prompt = 32, .generate = 8, .windows = 4, .window = 96}})
                          .memory_cap(2_GiB)
                          .deadline_seconds(300);
  const Table tiny = small.workloads({{.prompt = 0, .windows = 1, .window = 32, .steps = 2}});
  const Table gpu = small.backends({vulkan});
  const Table npu = tiny.backends({qnn}).kv_modes({kv::hybrid}).axis("weight_sharing", {"off"});
  const Table apple = tiny.backends({coreml}).dtypes({fp16});

  print({
      // The main grid.
      floats.dtypes({fp32, fp16, bf16}).expect(kl <= 1e-3),
      floats.kv_modes({kv::int8, kv::int8_static}).dtypes({fp32, bf16}).expect(kl <= 0.005),
      eight_bit.kv_modes({kv::cache, kv::int8, kv::int8_static})
          .dtypes({fp32, fp16, bf16})
          .expect(kl <= 0.007),
      fine_groups.kv_modes({kv::cache, kv::int8, kv::int8_static}).dtypes({fp32, fp16, bf16}),
      without_cache(floats).expect(kl <= 1e-6),
      without_cache(eight_bit).expect(kl <= 0.005),
      without_cache(fine_groups),

      // Coarser scales, and the other schemes that XNNPACK has kernels for.
      four_bit.group_sizes({128, 256}).expect(kl <= 0.5),
      four_bit.qmodes({q8da4w, q4w}).group_sizes({per_row}).expect(kl <= 0.75),
      base.qmodes({torchao_8da(8)}).group_sizes({per_row}).expect(kl <= 0.025),

      // One more axis at a time.
      fine_groups.algorithms({search}).calibration_tokens({512}).expect(kl <= 0.24),
      four_bit.algorithms({hqq, rtn}).expect(kl <= 0.4),
      four_bit.embeddings({{4, 32}}).expect(kl <= 0.45),
      four_bit.threads({1}).expect(kl <= 0.28),
      // One token a call is slow, so it scores less.
      four_bit.shapes({static_shapes})
          .workloads({{.prompt = 16, .generate = 8, .windows = 2, .window = 96}})
          .expect(kl <= 0.4),

      // Our own kernels: each kind of weight, cache and input.
      floats.backends({native}).dtypes({fp32, bf16}).expect(kl <= 1e-3),
      eight_bit.backends({native}).dtypes({fp16}).expect(kl <= 0.007),
      ours.qmodes({q8da4w}).kv_modes({kv::cache, kv::int8, kv::int8_static}).expect(kl <= 0.25),
      ours.qmodes({q8da4nl}).algorithms({search}).calibration_tokens({0, 512}).expect(kl <= 0.18),
      ours.qmodes({torchao_8da(3)}).expect(kl <= 1.1),
      ours.qmodes({torchao_8da(6)}).expect(kl <= 0.025),
      ours.qmodes({q4w, torchao_fpa(4)}).group_sizes({64}).expect(kl <= 0.3),
      ours.qmodes({q8da4w}).speculations({prompt_lookup}).expect(kl <= 0.25),

      // Calibration: GPTQ, a size target, and each static recipe.
      ours.qmodes({q8da4w}).calibration_tokens({1024}).expect(kl <= 0.12),
      small.backends({native}).qmodes({q8da4nl}).target_bits({4.5}).expect(kl <= 0.02),
      small.backends({native}).qmodes({q16a8w}).expect(kl <= 0.003),
      small.backends({native}).qmodes({q8a8w, q16a4w_block}).expect(kl <= 0.015),
      small.backends({native}).qmodes({q16a4w, q8a4w}).expect(kl <= 0.04),

      // The other targets. Each is skipped where it is not installed.
      gpu.qmodes({torchao_fpa(4)})
          .kv_modes({kv::cache, kv::int8})
          .dtypes({fp16})
          .expect(kl <= 0.012, device_peak_bytes <= 8_MiB),
      gpu.qmodes({int8}).expect(kl <= 3e-4),
      npu.qmodes({q16a8w}).expect(kl <= 0.002),
      npu.qmodes({q16a4w_block, q16a4w, q8a8w}).expect(kl <= 0.03),
      apple.expect(kl <= 1e-4),
      apple.qmodes({q8a8w, q8a4w, q4w}).expect(kl <= 0.04),
      small.backends({executorch}).exporters({assay_export}).qmodes({q8da4w}).expect(kl <= 0.03),
      small.backends({llama_cpp}).qmodes({q8da4w}).expect(kl <= 0.03),

      // Export must stream. This checkpoint is 2.3 GiB, five times the cap.
      Table{}
          .models({"random:llama-3.2-1b"})
          .qmodes({q8da4w})
          .group_sizes({128})
          .embeddings({{4, 32}})
          .export_only()
          .memory_cap(448_MiB)
          .expect(export_peak_bytes <= 256_MiB),
  });
}
