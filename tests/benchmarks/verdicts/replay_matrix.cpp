// The cells on which replay.py's four regressions show.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table base =
      Table{}.threads({1}).workloads({{.prompt = 16, .generate = 16, .windows = 8, .window = 64}});
  print({
      base,
      base.qmodes({q8da4w}).dtypes({bf16}),
      base.qmodes({int8}).kv_modes({kv::int8_static}).calibration_tokens({512}),
      // It takes 110 MiB in fp32.
      Table{}.models({"random:width=512,layers=8"}).qmodes({q8da4w}).export_only().memory_cap(64_MiB),
  });
}
