#include "assay/runtime/generation/generator.h"

#include <algorithm>
#include <array>

#include "assay/runtime/error.h"

namespace assay {

std::string_view name_of(Ending ending) {
  constexpr std::array<std::string_view, 3> names{"stop_id", "length", "context"};
  return names.at(static_cast<std::size_t>(ending));
}

Generator::Generator(Session& session, const Sampling& sampling, std::vector<Token> stop_ids)
    : session_(session), sampler_(sampling), stop_ids_(std::move(stop_ids)) {}

Turn Generator::run(std::span<const Token> prompt, int max_tokens,
                    const std::function<void(Token)>& on_token) {
  std::vector<Token> input = unfed_;
  input.insert(input.end(), prompt.begin(), prompt.end());
  if (input.empty()) throw InputError("the prompt is empty, and the model needs a token to start from");
  if (max_tokens < 1) throw InputError("cannot generate {} tokens", max_tokens);
  if (session_.position() + std::ssize(input) >= session_.context()) {
    throw InputError(
        "{} tokens leave no room to generate in the program's context of {}; shorten the prompt, or export "
        "with a larger --max_context_length",
        session_.position() + input.size(), session_.context());
  }

  Turn turn{.started = Turn::Clock::now()};
  Rows logits = feed(input, turn);
  turn.prefilled = Turn::Clock::now();
  while (true) {
    const Token token = draw(logits, turn);
    unfed_ = {token};
    if (std::ranges::find(stop_ids_, token) != stop_ids_.end()) {
      turn.ending = Ending::stop_id;
      break;
    }
    if (on_token) on_token(token);
    if (std::ssize(turn.tokens) == max_tokens) break;
    if (session_.position() + 1 == session_.context()) {
      turn.ending = Ending::context;
      break;
    }
    logits = feed(unfed_, turn);
  }
  turn.ended = Turn::Clock::now();
  return turn;
}

Rows Generator::feed(std::span<const Token> tokens, Turn& turn) {
  const auto start = Turn::Clock::now();
  const Rows logits = session_.feed(tokens);
  unfed_.clear();
  turn.in_model += Turn::Clock::now() - start;
  return logits;
}

Token Generator::draw(Rows logits, Turn& turn) {
  const auto start = Turn::Clock::now();
  turn.tokens.push_back(sampler_.sample(logits[0]));
  const auto end = Turn::Clock::now();
  turn.in_sampler += end - start;
  if (turn.tokens.size() == 1) turn.first_token = end;
  return turn.tokens.back();
}

}  // namespace assay
