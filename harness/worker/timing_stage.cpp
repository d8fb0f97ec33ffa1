#include <span>
#include <utility>

#include "assay/backends/speculation.h"
#include "assay/harness/worker/model_stages.h"
#include "assay/runtime/error.h"
#include "assay/runtime/generation/generator.h"
#include "assay/runtime/generation/timing.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

/// After a pause, threads are asleep and caches hold another process's data. This much work undoes both.
constexpr double wake_seconds = 0.001;

class TimingStage : public Stage {
 public:
  TimingStage(Session session, std::string speculation, const Request& open)
      : session_(std::move(session)), speculation_(std::move(speculation)), depth_(open.depth) {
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

  /// Tokens a second of the model's own greedy text. A new drafter has learnt nothing from earlier samples.
  double speculate() {
    const std::unique_ptr<Drafter> drafter = open_drafter(speculation_, session_);
    const int last = depth_ + static_cast<int>(prompt_.size()) - 1;
    // A draft program reads the prompt before the clock starts, as the model did.
    drafter->propose(session_.tokens().first(last + 1), 1);
    session_.rewind(last);
    const Stopwatch stopwatch;
    const Turn turn = Generator(session_, {.temperature = 0}, {}, drafter.get())
                          .run({&prompt_.back(), 1}, static_cast<int>(generated_.size()));
    return static_cast<double>(turn.tokens.size()) / stopwatch.seconds();
  }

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
    if (speculation_ != "none") reply.metrics["speculative_tok_s"] = speculate();
    reply.metrics.merge(session_.engine().report().metrics);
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
  std::string speculation_;
  int depth_;
  std::vector<Token> prompt_;
  std::vector<Token> generated_;
};

}  // namespace

std::unique_ptr<Stage> open_timing(const ModelJob& job, const Request& request, Reply& reply) {
  const Stopwatch stopwatch;
  Session session = job.open_program(reply);
  const double load = stopwatch.seconds();

  auto stage = std::make_unique<TimingStage>(std::move(session), job.speculation, request);
  reply.metrics = {{"load_ms", 1000 * load}, {"ttft_ms", 1000 * (load + stage->prefill())}};
  return stage;
}

}  // namespace assay
