#include "assay/harness/cli/stack/benchmark.h"

#include <random>

#include "assay/runtime/generation/timing.h"

namespace assay {
namespace {

std::vector<Token> random_tokens(int count, int vocabulary) {
  std::mt19937 random(count);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
  return tokens;
}

struct Phase {
  std::string_view name;
  int tokens;
  double (*time)(Session& session, std::span<const Token> tokens);
};

/// Seconds for one pass from the plan's depth.
double time_pass(Session& session, const BenchPlan& plan, const Phase& phase) {
  if (phase.tokens == 0) return 0;
  session.rewind(plan.depth);
  return phase.time(session, random_tokens(phase.tokens, session.vocabulary()));
}

PhaseTimes time_phase(Session& session, const BenchPlan& plan, const Phase& phase, const Progress& progress) {
  PhaseTimes times;
  for (int repeat = 0; repeat < plan.repeats && phase.tokens > 0; ++repeat) {
    if (progress) progress(phase.name, static_cast<double>(repeat) / plan.repeats);
    times.rates.push_back(phase.tokens / time_pass(session, plan, phase));
  }
  if (plan.profile) times.profile = profile_of(session, [&] { time_pass(session, plan, phase); });
  return times;
}

}  // namespace

BenchTimes run_benchmark(Session& session, const BenchPlan& plan, const Progress& progress) {
  session.rewind();
  if (plan.depth > 0) session.feed(random_tokens(plan.depth, session.vocabulary()));

  const Phase prefill{"prefill", plan.prompt, time_prefill};
  const Phase decode{"decode", plan.generate, time_decode};
  BenchTimes times;
  times.warmup_seconds = time_pass(session, plan, prefill);
  times.warmup_seconds += time_pass(session, plan, {"one step", std::min(plan.generate, 1), time_decode});
  times.prefill = time_phase(session, plan, prefill, progress);
  times.decode = time_phase(session, plan, decode, progress);
  return times;
}

}  // namespace assay
