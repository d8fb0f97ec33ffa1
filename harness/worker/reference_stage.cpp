#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "assay/exporters/float_model.h"
#include "assay/harness/worker/model_stages.h"
#include "assay/harness/worker/scores.h"
#include "assay/harness/worker/sketcher.h"

namespace assay {
namespace {

/// `next`, then the `top` likeliest ids.
std::vector<Token> ids_to_keep(std::span<const float> logits, Token next, int top) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw std::runtime_error("the float model gave logits that are not finite");
  }
  std::vector<Token> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto end = ids.begin() + std::clamp<std::ptrdiff_t>(top, 0, std::ssize(ids));
  std::partial_sort(ids.begin(), end, ids.end(), [&](Token a, Token b) { return logits[a] > logits[b]; });
  std::vector<Token> kept{next};
  kept.insert(kept.end(), ids.begin(), end);
  return kept;
}

class ReferenceStage : public Stage {
 public:
  explicit ReferenceStage(const ModelJob& job)
      : checkpoint_(Checkpoint::open(job.file("model"))), model_(*checkpoint_), threads_(job.threads) {}

  Reply measure(const Request& request) override {
    if (request.what == "reference") return reference(request);
    if (request.what == "sketch") return sketch(only_window(request));
    throw unknown_measure(request);
  }

 private:
  Reply reference(const Request& request) const {
    Reply reply;
    const auto keep = [&](int sequence, int position, Rows logits) {
      const std::vector<Token>& window = request.windows[sequence];
      for (int row = 0; row < logits.count && position + row + 1 < std::ssize(window); ++row) {
        reply.ids.push_back(ids_to_keep(logits[row], window[position + row + 1], request.top));
        add_position(logits[row], reply.ids.back(), reply);
      }
    };
    model_.run(request.windows, {.chunk = logit_chunk, .threads = threads_, .logits = keep});
    return reply;
  }

  Reply sketch(const std::vector<Token>& tokens) const {
    Sketcher sketcher(model_.graph(), static_cast<int>(tokens.size()));
    const auto tap = [&](int /*sequence*/, int /*position*/, int node, Rows value) {
      sketcher.add(node, value);
    };
    model_.run({&tokens, 1}, {.threads = threads_, .tap = tap});
    return {.sketches = sketcher.sketches()};
  }

  std::unique_ptr<Checkpoint> checkpoint_;
  FloatModel model_;
  int threads_;
};

}  // namespace

std::unique_ptr<Stage> open_reference(const ModelJob& job, Reply& reply) {
  reply.settings = job.echo();
  return std::make_unique<ReferenceStage>(job);
}

}  // namespace assay
