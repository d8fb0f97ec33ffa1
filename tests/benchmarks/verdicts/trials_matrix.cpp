// Twelve cells for trials.py, whose regressions hit the one in bf16.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table base =
      Table{}.threads({1}).workloads({{.prompt = 16, .generate = 8, .windows = 2, .window = 32}});
  print({
      base.qmodes({int8, q8da4w}).kv_modes({kv::cache, kv::int8}),
      base.qmodes({q8da4w}).group_sizes({64, per_row}).kv_modes({kv::cache, kv::int8}),
      base.qmodes({q8da4w}).dtypes({fp16, bf16}),
      base.qmodes({q8da4w}).kv_modes({kv::int8_static}).calibration_tokens({64}),
      base,
  });
}
