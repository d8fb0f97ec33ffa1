#include <algorithm>
#include <span>

#include "assay/harness/worker/model_stages.h"
#include "assay/harness/worker/scores.h"
#include "assay/harness/worker/sketcher.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

class AccuracyStage : public Stage {
 public:
  explicit AccuracyStage(Session session) : session_(std::move(session)) {}

  Reply measure(const Request& request) override {
    if (request.what == "score") return score(request);
    if (request.what == "sketch") return sketch(only_window(request));
    throw unknown_measure(request);
  }

 private:
  Reply score(const Request& request) {
    Reply reply;
    for (const std::vector<Token>& window : request.windows) {
      session_.rewind();
      // Nothing is asked about what follows the last token.
      const int length = static_cast<int>(window.size()) - 1;
      const int prefill = length - std::max(request.steps, 0);
      const int call = session_.program().recipe().kv == KvMode::off ? length : logit_chunk;
      while (session_.position() < length) {
        const int count = std::clamp(prefill - session_.position(), 1, call);
        const Rows logits = session_.feed(std::span(window).subspan(session_.position(), count), count);
        if (reply.best.size() + count > request.asked.size()) throw InputError("`asked` is too short");
        for (int row = 0; row < count; ++row)
          add_position(logits[row], request.asked[reply.best.size()], reply);
      }
    }
    return reply;
  }

  Reply sketch(const std::vector<Token>& tokens) {
    const auto sketcher =
        std::make_shared<Sketcher>(session_.program().graph(), static_cast<int>(tokens.size()));
    session_.rewind();
    session_.engine().tap([sketcher](int node, Rows value) { sketcher->add(node, value); });
    session_.feed(tokens);
    session_.engine().tap({});
    return {.sketches = sketcher->sketches()};
  }

  Session session_;
};

}  // namespace

std::unique_ptr<Stage> open_accuracy(const ModelJob& job, Reply& reply) {
  return std::make_unique<AccuracyStage>(job.open_program(reply));
}

}  // namespace assay
