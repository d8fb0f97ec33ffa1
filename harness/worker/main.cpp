#include <cstdio>

#include "assay/harness/worker/model_stages.h"

int main(int argc, char** /*argv*/) {
  if (argc == 1) return assay::serve(assay::open_model_stage);
  std::fputs("assay-worker is started by assay, and speaks the protocol in docs/worker-protocol.md\n",
             stderr);
  return 2;
}
