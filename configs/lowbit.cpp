// torchao's 1- to 7-bit weights at each of its group sizes, on the GPU and on the CPU. See docs/vulkan.md.
// A bound on kl is about one and a half times what the bundled model gives in groups of 256.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table grid =
      Table{}.models({"bundled"}).backends({vulkan, native}).group_sizes({32, 64, 128, 256}).dtypes({fp16});

  print({
      grid.qmodes({torchao_fpa(1)}).expect(kl <= 1.4),
      grid.qmodes({torchao_fpa(2)}).expect(kl <= 0.32),
      grid.qmodes({torchao_fpa(3)}).expect(kl <= 0.08),
      grid.qmodes({torchao_fpa(4)}).expect(kl <= 0.02),
      grid.qmodes({torchao_fpa(5)}).expect(kl <= 5e-3),
      grid.qmodes({torchao_fpa(6)}).expect(kl <= 1.2e-3),
      grid.qmodes({torchao_fpa(7)}).expect(kl <= 4e-4),
  });
}
