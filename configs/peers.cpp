// Assay beside llama.cpp and ExecuTorch at 4 bits, on the same token ids. See docs/peers.md.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  const Table four_bits = Table{}
                              .models({"HuggingFaceTB/SmolLM2-135M-Instruct"})
                              .qmodes({q8da4w})
                              .group_sizes({32})
                              .workloads({{.prompt = 512, .generate = 64, .windows = 8, .window = 512}})
                              .deadline_seconds(3600);

  print({
      four_bits.backends({native, xnnpack, executorch}).embeddings({{8, per_row}}),
      four_bits.backends({executorch}).exporters({assay_export}).embeddings({{8, per_row}}),
      four_bits.backends({llama_cpp}),
  });
}
