#include "assay/runtime/generation/drafter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "assay/runtime/error.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {
namespace {

// Checking one more token costs about this share of a decode step, so a less likely guess is a loss.
constexpr double least_chance = 0.4;

class LookupDrafter : public Drafter {
 public:
  std::vector<Token> propose(std::span<const Token> sequence, int most) override {
    learn(sequence);
    last_ = find_match(sequence);
    std::vector<Token> draft;
    double chance = 1;
    for (int i = 0; i < most && last_.length > 0; ++i) {
      chance *= chance_after(last_.length + i);
      if (chance < least_chance) break;
      // A copy that reaches the sequence's end goes on with itself, as a repeating text does.
      const std::size_t from = last_.next + i;
      draft.push_back(from < sequence.size() ? sequence[from] : draft[from - sequence.size()]);
    }
    return draft;
  }

 private:
  static constexpr int longest = 12;

  struct Match {
    std::size_t end = 0;   ///< The sequence's length when it was found.
    std::size_t next = 0;  ///< What followed the earlier occurrence.
    int length = 0;
  };

  struct Record {
    int tries = 0;
    int hits = 0;
  };

  static Match find_match(std::span<const Token> sequence) {
    Match best{.end = sequence.size()};
    for (std::size_t next = sequence.size(); next-- > 1 && best.length < longest;) {
      const auto earlier = sequence.first(next);
      const auto stop = earlier.rbegin() + static_cast<int>(std::min<std::size_t>(next, longest));
      const auto length = std::mismatch(earlier.rbegin(), stop, sequence.rbegin()).first - earlier.rbegin();
      if (length > best.length) best = {best.end, next, static_cast<int>(length)};
    }
    return best;
  }

  /// Scores the last match against what came, whether or not it was proposed.
  void learn(std::span<const Token> sequence) {
    for (int i = 0; last_.length > 0 && last_.end + i < sequence.size(); ++i) {
      Record& record = records_[std::min(last_.length + i, longest)];
      ++record.tries;
      if (sequence[last_.end + i] != sequence[last_.next + i]) break;
      ++record.hits;
    }
  }

  /// That a match of this length goes on for one more token: a guess at first, then this text's own record.
  double chance_after(int length) const {
    constexpr double guess_weight = 6;
    const Record& record = records_[std::min(length, longest)];
    return (record.hits + guess_weight * length / (length + 2.0)) / (record.tries + guess_weight);
  }

  Match last_;
  std::array<Record, longest + 1> records_{};
};

class ProgramDrafter : public Drafter {
 public:
  explicit ProgramDrafter(Session session) : session_(std::move(session)) {}

  std::vector<Token> propose(std::span<const Token> sequence, int most) override {
    most = std::min(most, session_.context() - static_cast<int>(sequence.size()));
    std::vector<Token> draft;
    if (most <= 0) return draft;
    // What it guessed wrongly is forgotten, and at least the last token is fed, for its logits.
    const auto known = sequence.first(sequence.size() - 1);
    session_.rewind(static_cast<int>(std::ranges::mismatch(known, session_.tokens()).in1 - known.begin()));

    double chance = 1;
    for (auto input = sequence.subspan(session_.position()); std::ssize(draft) < most;
         input = {&draft.back(), 1}) {
      const std::span<const float> logits = session_.feed(input)[0];
      const Token token = most_likely(logits);
      // Greedy models agree more often than a small one's own probability says.
      chance *= std::sqrt(std::exp(logits[token] - log_normalizer(logits)));
      if (!(chance >= least_chance)) break;
      draft.push_back(token);
    }
    return draft;
  }

 private:
  Session session_;
};

}  // namespace

std::unique_ptr<Drafter> lookup_drafter() { return std::make_unique<LookupDrafter>(); }

std::unique_ptr<Drafter> program_drafter(Session draft, const Session& target) {
  if (draft.vocabulary() != target.vocabulary()) {
    throw InputError("the draft program has a vocabulary of {}, and the model one of {}", draft.vocabulary(),
                     target.vocabulary());
  }
  if (draft.program().recipe().kv == KvMode::off) throw InputError("a draft program needs a KV cache");
  return std::make_unique<ProgramDrafter>(std::move(draft));
}

}  // namespace assay
