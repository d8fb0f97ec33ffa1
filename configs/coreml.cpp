// Each Core ML recipe, at each iOS that can run it. Off a Mac it is emulated. See docs/coreml.md.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table packages = Table{}
                             .models({"HuggingFaceTB/SmolLM2-135M-Instruct"})
                             .backends({coreml})
                             .dtypes({fp16})
                             .workloads({{.prompt = 128, .generate = 32, .windows = 4, .window = 512}})
                             .deadline_seconds(3600);
  const Table calibrated = packages.calibration_tokens({3072});

  print({
      packages.ios_targets({ios15, ios16, ios17, ios18}).expect(kl <= 0.005),
      packages.qmodes({int8}).ios_targets({ios16, ios17, ios18}),
      calibrated.qmodes({q8a8w}).ios_targets({ios17, ios18}),
      calibrated.qmodes({q4w, q8a4w}).group_sizes({per_row}),
      calibrated.qmodes({q4w}).group_sizes({32}).compute_units(
          {cpu_and_gpu, cpu_only, cpu_and_ne, all_units}),
  });
}
