#include "assay/harness/worker/scores.h"

#include "assay/runtime/error.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {

void add_position(std::span<const float> logits, std::span<const Token> ids, Reply& reply) {
  const double normalizer = log_normalizer(logits);
  reply.best.push_back(most_likely(logits));
  std::vector<double>& row = reply.log_probabilities.emplace_back();
  for (const Token id : ids) {
    if (static_cast<std::size_t>(id) >= logits.size()) throw InputError("id {} is not in the vocabulary", id);
    row.push_back(logits[id] - normalizer);
  }
}

const std::vector<Token>& only_window(const Request& request) {
  if (request.windows.size() != 1) throw InputError("a sketch takes one window");
  return request.windows[0];
}

}  // namespace assay
