#include "assay/runtime/generation/generator.h"

#include <algorithm>
#include <array>

#include "assay/runtime/error.h"

namespace assay {

std::string_view name_of(Ending ending) {
  constexpr std::array<std::string_view, 3> names{"stop_id", "length", "context"};
  return names.at(static_cast<std::size_t>(ending));
}

Generator::Generator(Session& session, const Sampling& sampling, std::vector<Token> stop_ids,
                     Drafter* drafter)
    : session_(session), sampler_(sampling), stop_ids_(std::move(stop_ids)), drafter_(drafter) {}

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
  Rows logits = feed(input, 1, turn);
  turn.prefilled = Turn::Clock::now();
  // The session holds `length` tokens of the text, then one guess for each row of logits after the first.
  int length = session_.position();
  for (;; ++length) {
    const Token token = draw(logits, turn);
    unfed_ = {token};
    if (std::ranges::find(stop_ids_, token) != stop_ids_.end()) {
      turn.ending = Ending::stop_id;
      break;
    }
    if (on_token) on_token(token);
    if (std::ssize(turn.tokens) == max_tokens) break;
    if (length + 1 == session_.context()) {
      turn.ending = Ending::context;
      break;
    }
    if (logits.count > 1 && session_.tokens()[length] == token) {
      ++turn.accepted;
      logits = logits.slice(1, logits.count - 1);
    } else {
      session_.rewind(length);
      const int left =
          std::min(max_tokens - static_cast<int>(turn.tokens.size()), session_.context() - length - 1);
      logits = feed_with_guesses(token, left - 1, turn);
    }
  }
  session_.rewind(length);
  turn.ended = Turn::Clock::now();
  return turn;
}

Rows Generator::feed(std::span<const Token> tokens, int logit_rows, Turn& turn) {
  const auto start = Turn::Clock::now();
  const Rows logits = session_.feed(tokens, logit_rows);
  unfed_.clear();
  turn.in_model += Turn::Clock::now() - start;
  return logits;
}

Rows Generator::feed_with_guesses(Token token, int most, Turn& turn) {
  if (drafter_ == nullptr) return feed({&token, 1}, 1, turn);
  // With the token itself, two register tiles of four.
  constexpr int most_guesses = 7;
  std::vector<Token> sequence(session_.tokens().begin(), session_.tokens().end());
  sequence.push_back(token);
  std::vector<Token> tokens = drafter_->propose(sequence, std::min(most, most_guesses));
  turn.drafted += static_cast<int>(tokens.size());
  tokens.insert(tokens.begin(), token);
  return feed(tokens, static_cast<int>(tokens.size()), turn);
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
