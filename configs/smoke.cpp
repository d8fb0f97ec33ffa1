// Every main axis on the bundled model. It needs no download, and takes seconds.
// A bound on kl is about one and a half times what the cell gives, or a few times where that is near zero.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table base = Table{}
                         .models({"bundled"})
                         .backends({portable, xnnpack, native})
                         .workloads({{.prompt = 32, .generate = 8, .windows = 4, .window = 96}})
                         .memory_cap(512_MiB)
                         .deadline_seconds(120)
                         // This needs no reference, so it also catches a fault that the float model shares.
                         .expect(perplexity <= 136);
  const Table four_bit = base.qmodes({q8da4w}).expect(kl <= 0.015, file_bytes <= 1400_KiB);

  print({
      base.expect(kl <= 1e-6),
      base.kv_modes({kv::int8}).expect(kl <= 1e-4),
      base.qmodes({int8}).kv_modes({kv::cache, kv::int8}).expect(kl <= 3e-4, file_bytes <= 2_MiB),
      four_bit.kv_modes({kv::cache, kv::int8}),
      four_bit.kv_modes({kv::int8_static}).algorithms({search}).calibration_tokens({512}),
      four_bit.backends({xnnpack}).shapes({static_shapes}),
      base.backends({xnnpack}).kv_modes({kv::off}).dtypes({fp16}).expect(kl <= 1e-6, file_bytes <= 4_MiB),
      base.qmodes({q4w}).group_sizes({64}).dtypes({bf16}).embeddings({{4, 32}}).expect(kl <= 0.027),
      four_bit.backends({native}).qmodes({q8da4nl}).speculations({prompt_lookup}),
      base.backends({portable, native}).qmodes({torchao_fpa(6)}).expect(kl <= 1e-3),
  });
}
