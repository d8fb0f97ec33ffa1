#pragma once

#include "assay/harness/worker/stage.h"

// Workers that need no code from the user. Each sample is a fresh run of a shell line, and a line that fails
// ends the worker in the same way, so that the harness tells a crash from a lack of memory as for any other.

namespace assay {

/// Measures the setting "command": wall_ms and run_peak_bytes.
std::unique_ptr<Stage> open_command(const Request& request, Reply& reply);

/// Measures the benchmark named by the setting "benchmark", in the Google Benchmark binary that the setting
/// "google_benchmark" starts: real_time and run_peak_bytes.
std::unique_ptr<Stage> open_google_benchmark(const Request& request, Reply& reply);

/// Times a program with ExecuTorch's llama_main, which the setting "llama_main" starts, on the text in the
/// setting "prompt". The metrics come from its PyTorchObserver line.
std::unique_ptr<Stage> open_llama_main(const Request& request, Reply& reply);

}  // namespace assay
