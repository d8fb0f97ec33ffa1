#pragma once

#include <vector>

#include "assay/runtime/progress.h"
#include "assay/runtime/session.h"

namespace assay {

/// What `assay bench` times. As in llama-bench, prefill and decode each start from `depth` tokens of context.
struct BenchPlan {
  int prompt = 512;
  int generate = 128;
  int depth = 0;
  int repeats = 5;
  bool profile = false;
};

struct PhaseTimes {
  std::vector<double> rates;  ///< Tokens a second in each repeat; none for a phase of no tokens.
  Profile profile;            ///< From one more pass, so that profiling slows no repeat.
  Profile least;              ///< What the hardware's limits allow for that pass.
};

struct BenchTimes {
  double warmup_seconds = 0;  ///< The first pass, which pages the weights in and counts towards no rate.
  PhaseTimes prefill;
  PhaseTimes decode;
};

BenchTimes run_benchmark(Session& session, const BenchPlan& plan, const Progress& progress);

}  // namespace assay
