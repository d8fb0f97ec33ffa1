#include <span>
#include <utility>

#include "assay/backends/backends.h"
#include "assay/harness/worker/model_stages.h"
#include "assay/runtime/error.h"
#include "assay/runtime/generation/timing.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

/// After a pause, threads are asleep and caches hold another process's data. This much work undoes both.
constexpr double wake_seconds = 0.001;

class TimingStage : public Stage {
 public:
  TimingStage(Session session, const Request& open) : session_(std::move(session)), depth_(open.depth) {
    const std::span tokens(open.tokens);
    if (depth_ < 0 || open.generate < 0 || std::ssize(tokens) - depth_ <= open.generate) {
      throw InputError("`tokens` holds no prompt");
    }
    prompt_.assign(tokens.begin() + depth_, tokens.end() - open.generate);
    generated_.assign(tokens.end() - open.generate, tokens.end());
    if (depth_ > 0) session_.feed(tokens.first(depth_));
  }

  Reply measure(const Request& request) override {
    if (request.what == "sample") return sample();
    if (request.what == "profile") return profile();
    throw unknown_measure(request);
  }

  double prefill() {
    session_.rewind(depth_);
    return time_prefill(session_, prompt_);
  }

 private:
  double decode() { return time_decode(session_, generated_); }

  void wake() {
    for (const Stopwatch awake; awake.seconds() < wake_seconds;) {
      session_.rewind(depth_);
      session_.feed({prompt_.data(), 1});
    }
  }

  Reply sample() {
    wake();
    Reply reply;
    reply.metrics["prefill_tok_s"] = static_cast<double>(prompt_.size()) / prefill();
    if (!generated_.empty())
      reply.metrics["decode_tok_s"] = static_cast<double>(generated_.size()) / decode();
    return reply;
  }

  Reply profile() {
    wake();
    Reply reply;
    const auto add = [&](const std::string& phase, const Profile& profile) {
      for (const auto& [operation, seconds] : profile) reply.profile[phase + operation] = seconds;
    };
    add("prefill/", profile_of(session_, [&] { prefill(); }));
    add("decode/", profile_of(session_, [&] { decode(); }));
    return reply;
  }

  Session session_;
  int depth_;
  std::vector<Token> prompt_;
  std::vector<Token> generated_;
};

}  // namespace

std::unique_ptr<Stage> open_timing(const ModelJob& job, const Request& request, Reply& reply) {
  const Stopwatch stopwatch;
  Session session = open_session(job.file("program"), job.threads);
  const double load = stopwatch.seconds();
  reply.settings = job.echo(session.program().recipe().settings());

  auto stage = std::make_unique<TimingStage>(std::move(session), request);
  reply.metrics = {{"load_ms", 1000 * load}, {"ttft_ms", 1000 * (load + stage->prefill())}};
  return stage;
}

}  // namespace assay
