// Every axis once, on the bundled model. It needs no download and takes seconds.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table base = Table{}
                         .models({"bundled"})
                         .backends({portable, xnnpack})
                         .workloads({{.prompt = 32, .generate = 16, .windows = 4, .window = 96}})
                         .memory_cap(256_MiB)
                         .deadline_seconds(120);

  print({
      base.qmodes({none, int8, q8da4w}).kv_modes({kv::cache, kv::int8}),
      base.qmodes({q8da4w}).kv_modes({kv::int8_static}).calibration_tokens({512}),
      base.qmodes({q4w}).group_sizes({64}).dtypes({bf16}).embeddings({{4, 32}}),
      base.dtypes({fp16}).kv_modes({kv::off}).workloads(
          {{.prompt = 32, .generate = 2, .windows = 4, .window = 96}}),
      base.backends({xnnpack}).qmodes({q8da4w}).shapes({static_shapes}),
      base.backends({portable}).qmodes({torchao_fpa(6)}),
  });
}
