#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <vector>

#include "assay/runtime/generation/drafter.h"
#include "assay/runtime/generation/sampler.h"
#include "assay/runtime/session.h"

namespace assay {

enum class Ending : std::uint8_t { stop_id, length, context };

std::string_view name_of(Ending ending);

/// One answer to a prompt.
struct Turn {
  using Clock = std::chrono::steady_clock;

  std::vector<Token> tokens;  ///< At least one. Includes the stop id that ended it.
  Ending ending = Ending::length;
  Clock::time_point started;
  Clock::time_point prefilled;
  Clock::time_point first_token;
  Clock::time_point ended;
  Clock::duration in_model{};
  Clock::duration in_sampler{};
  int drafted = 0;   ///< Guesses that were checked.
  int accepted = 0;  ///< Those that were right.
};

/// Continues a session's sequence, turn after turn.
class Generator {
 public:
  /// The session and the drafter, if any, must outlive this object. Every token is drawn from the model's own
  /// logits; a right guess only means that the next logits are at hand already.
  Generator(Session& session, const Sampling& sampling, std::vector<Token> stop_ids,
            Drafter* drafter = nullptr);

  /// Appends `prompt`, then draws up to `max_tokens`, and hands each but a stop id to `on_token`. Throws
  /// InputError, changing nothing, when the prompt leaves no room in the context for one token.
  Turn run(std::span<const Token> prompt, int max_tokens, const std::function<void(Token)>& on_token = {});

 private:
  Rows feed(std::span<const Token> tokens, int logit_rows, Turn& turn);
  Rows feed_with_guesses(Token token, int most, Turn& turn);
  Token draw(Rows logits, Turn& turn);

  Session& session_;
  Sampler sampler_;
  std::vector<Token> stop_ids_;
  Drafter* drafter_;
  std::vector<Token> unfed_;  ///< A turn's last token is fed only if another turn follows.
};

}  // namespace assay
