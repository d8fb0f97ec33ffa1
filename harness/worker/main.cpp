#include <cstdio>
#include <string_view>

#include "assay/harness/worker/model_stages.h"
#include "assay/harness/worker/resident_code.h"
#include "assay/harness/worker/wrappers.h"

int main(int argc, char** argv) {
  if (argc == 1) {
    assay::make_code_resident();
    return assay::serve(assay::open_model_stage);
  }
  const std::string_view wrapper = argv[1];
  if (wrapper == "command") return assay::serve(assay::open_command);
  if (wrapper == "google_benchmark") return assay::serve(assay::open_google_benchmark);
  if (wrapper == "llama_main") return assay::serve(assay::open_llama_main);
  std::fputs("assay-worker is started by assay, and speaks the protocol in docs/worker-protocol.md\n",
             stderr);
  return 2;
}
