#pragma once

#include <memory>
#include <span>
#include <vector>

#include "assay/runtime/session.h"

namespace assay {

/// Guesses how a sequence goes on, so that the model can check several tokens in one pass over its weights.
/// A guess can change how fast a text comes, never the text.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// At most `most` tokens; none when no guess is likely enough to repay checking it.
  virtual std::vector<Token> propose(std::span<const Token> sequence, int most) = 0;
};

/// Copies what followed the longest earlier occurrence of the sequence's end.
std::unique_ptr<Drafter> lookup_drafter();

/// Asks a smaller model. Throws InputError unless it has a cache and the target's vocabulary.
std::unique_ptr<Drafter> program_drafter(Session draft, const Session& target);

}  // namespace assay
