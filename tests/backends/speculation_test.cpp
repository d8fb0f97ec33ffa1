#include "assay/backends/speculation.h"

#include "assay/runtime/generation/generator.h"
#include "tiny_model.h"

namespace assay {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(Lookup, CopiesWhatFollowedTheLongestMatch) {
  EXPECT_THAT(lookup_drafter()->propose(std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9, 6, 0, 1, 2, 3, 4, 5, 6}, 2),
              ElementsAre(7, 8));
  EXPECT_THAT(lookup_drafter()->propose(std::vector<Token>(20, 5), 3), ElementsAre(5, 5, 5));
  EXPECT_THAT(lookup_drafter()->propose(std::vector{1, 2, 3}, 7), IsEmpty());
}

TEST(Lookup, StopsGuessingWhereItKeepsMissing) {
  const auto drafter = lookup_drafter();
  std::vector<Token> sequence{1, 2, 100};
  std::vector<bool> guessed;
  for (Token fresh = 101; fresh < 110; ++fresh) {
    sequence.insert(sequence.end(), {1, 2});
    guessed.push_back(!drafter->propose(sequence, 4).empty());
    sequence.push_back(fresh);
  }
  EXPECT_TRUE(guessed.front());
  EXPECT_FALSE(guessed.back());
}

/// Knows the text to come, but gets every fourth token of it wrong.
class Unreliable : public Drafter {
 public:
  explicit Unreliable(std::span<const Token> text) : text_(text.begin(), text.end()) {
    for (std::size_t i = 0; i < text_.size(); i += 4) text_[i] ^= text_[i] < 210 ? 1 : 2;
    text_.resize(text_.size() + 16);
  }

  std::vector<Token> propose(std::span<const Token> sequence, int most) override {
    const auto guess = std::span(text_).subspan(sequence.size(), most);
    return {guess.begin(), guess.end()};
  }

 private:
  std::vector<Token> text_;
};

// The sampler sees the same logits in the same order, so even a sampled text is identical for a given seed.
TEST(Speculation, NeverChangesTheText) {
  TinyModel model;
  const auto draft_program = model.program({{"backend", "native"}, {"qmode", "torchao:8da3w"}});
  for (const char* backend : {"native", "portable"}) {
    Session session =
        model.session({{"backend", backend}, {"qmode", "8da4w"}, {"kv", "kv8"}, {"max_context", "90"}});
    for (const Sampling& sampling : {Sampling{.temperature = 0}, Sampling{.temperature = 0.9, .seed = 3}}) {
      int drafted = 0;
      int accepted = 0;
      const auto two_turns = [&](Drafter* drafter, std::vector<Token> stop_ids = {}) {
        session.rewind();
        Generator generator(session, sampling, std::move(stop_ids), drafter);
        const Turn first = generator.run(random_tokens(9), 30);
        const Turn second = generator.run(random_tokens(3, 2), 1000);
        drafted = first.drafted + second.drafted;
        accepted = first.accepted + second.accepted;
        std::vector<Token> text(session.tokens().begin(), session.tokens().end());
        text.push_back(second.tokens.back());
        return text;
      };
      const std::vector<Token> plain = two_turns(nullptr);
      ASSERT_EQ(plain.size(), 90);

      Unreliable unreliable(plain);
      EXPECT_EQ(two_turns(&unreliable), plain);
      EXPECT_GT(accepted, 40);
      EXPECT_GT(drafted, accepted);
      EXPECT_EQ(two_turns(&unreliable, {plain[22]}), two_turns(nullptr, {plain[22]}));
      EXPECT_EQ(two_turns(open_drafter("lookup", session).get()), plain);
      EXPECT_EQ(two_turns(open_drafter(draft_program, session).get()), plain);
    }
  }
}

TEST(Speculation, ADraftProgramMustFitTheModel) {
  ModelConfig other = tiny_config();
  other.vocabulary = 100;
  TinyModel model;
  const Session session = model.session();
  EXPECT_THAT(refusal([&] { open_drafter(TinyModel(other).program(), session); }),
              HasSubstr("vocabulary of 100"));
  EXPECT_THAT(refusal([&] { open_drafter(model.program({{"kv", "off"}}), session); }), HasSubstr("KV cache"));
}

}  // namespace
}  // namespace assay
