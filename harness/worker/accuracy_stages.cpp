#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "assay/exporters/float_model.h"
#include "assay/harness/worker/model_stages.h"
#include "assay/harness/worker/sketcher.h"
#include "assay/runtime/error.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {
namespace {

/// Rows of logits held at once. With a large vocabulary, each is half a megabyte.
constexpr int chunk = 128;

/// Appends a position's likeliest id, and the log-probabilities of `ids`.
void add_position(std::span<const float> logits, std::span<const Token> ids, Reply& reply) {
  const double normalizer = log_normalizer(logits);
  reply.best.push_back(most_likely(logits));
  std::vector<double>& row = reply.log_probabilities.emplace_back();
  for (const Token id : ids) {
    if (static_cast<std::size_t>(id) >= logits.size()) throw InputError("id {} is not in the vocabulary", id);
    row.push_back(logits[id] - normalizer);
  }
}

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

const std::vector<Token>& only_window(const Request& request) {
  if (request.windows.size() != 1) throw InputError("a sketch takes one window");
  return request.windows[0];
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
    model_.run(request.windows, {.chunk = chunk, .threads = threads_, .logits = keep});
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
      const int call = session_.program().recipe().kv == KvMode::off ? length : chunk;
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

std::unique_ptr<Stage> open_reference(const ModelJob& job, Reply& reply) {
  reply.settings = job.echo();
  return std::make_unique<ReferenceStage>(job);
}

std::unique_ptr<Stage> open_accuracy(const ModelJob& job, Reply& reply) {
  return std::make_unique<AccuracyStage>(job.open_program(reply));
}

}  // namespace assay
