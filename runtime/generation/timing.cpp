#include "assay/runtime/generation/timing.h"

#include "assay/runtime/stopwatch.h"

namespace assay {

double time_prefill(Session& session, std::span<const Token> tokens) {
  const Stopwatch stopwatch;
  session.feed(tokens);
  return stopwatch.seconds();
}

double time_decode(Session& session, std::span<const Token> tokens) {
  const Stopwatch stopwatch;
  for (const Token& token : tokens) session.feed({&token, 1});
  return stopwatch.seconds();
}

Profile profile_of(Session& session, const std::function<void()>& work) {
  Profile profile;
  const auto stop = [](Engine* engine) { engine->profile(nullptr); };
  const std::unique_ptr<Engine, decltype(stop)> profiled(&session.engine(), stop);
  profiled->profile(&profile);
  work();
  return profile;
}

}  // namespace assay
