#include "assay/runtime/generation/generator.h"

#include "assay/runtime/generation/prompt.h"
#include "scripted_session.h"

namespace assay {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Sampling greedy{.temperature = 0};

/// Each digit is its own token.
class Digits : public Tokenizer {
 public:
  Digits(std::optional<Token> bos, std::vector<Token> eos) : bos_(bos), eos_(std::move(eos)) {}

  std::string piece(Token token) const override { return std::to_string(token); }
  bool adds_leading_space() const override { return false; }
  int size() const override { return 10; }
  std::optional<Token> bos() const override { return bos_; }
  std::vector<Token> eos() const override { return eos_; }

 private:
  std::vector<Token> encode_valid(std::string_view text) const override {
    std::vector<Token> ids;
    for (const char digit : text) ids.push_back(digit - '0');
    return ids;
  }

  std::optional<Token> bos_;
  std::vector<Token> eos_;
};

TEST(Prompt, StartsWithExactlyOneBos) {
  const Digits tokenizer(1, {2});
  const Delimiters delimiters({}, tokenizer);
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "78"), ElementsAre(1, 7, 8));
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "178"), ElementsAre(1, 7, 8));
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "78", {.first_turn = false}), ElementsAre(7, 8));
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "78", {.bos_count = 0}), ElementsAre(7, 8));
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "7", {.bos_count = 2, .eos_count = 1}),
              ElementsAre(1, 1, 7, 2));
}

TEST(Prompt, GetsNoBosThatTheTokenizerWouldNotAdd) {
  const Digits tokenizer({}, {});
  const Delimiters delimiters({.bos = 1}, tokenizer);
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "78"), ElementsAre(7, 8));
  EXPECT_THAT(encode_prompt(tokenizer, delimiters, "78", {.bos_count = 1}), ElementsAre(1, 7, 8));
}

TEST(Delimiters, InventsNone) {
  const Digits tokenizer({}, {});
  const Delimiters delimiters({}, tokenizer);
  EXPECT_THAT(delimiters.stop, IsEmpty());
  EXPECT_THAT(refusal([&] { encode_prompt(tokenizer, delimiters, "7", {.bos_count = 1}); }),
              HasSubstr("BOS"));
  EXPECT_THAT(refusal([&] { encode_prompt(tokenizer, delimiters, "7", {.eos_count = 1}); }),
              HasSubstr("EOS"));
}

TEST(Delimiters, TakesTheTokenizersBosUnlessExportChoseOne) {
  const Delimiters from_model({.bos = 1}, Digits(5, {}));
  EXPECT_EQ(from_model.bos, 5);
  EXPECT_THAT(from_model.conflicts, ElementsAre(HasSubstr("BOS is 1 and the tokenizer's is 5")));
  EXPECT_EQ(Delimiters({.bos = 1, .metadata = R"({"get_bos_id": 1})"}, Digits(5, {})).bos, 1);
  EXPECT_THAT(Delimiters({.bos = 5, .eos = {2, 9}}, Digits(5, {9})).conflicts, IsEmpty());
}

TEST(Generator, StopsAtTheTokenizersEosWhenTheModelNamesAnother) {
  const Delimiters delimiters({.eos = {2}}, Digits({}, {9}));
  EXPECT_THAT(delimiters.conflicts, ElementsAre(HasSubstr("stops at id 2 and the tokenizer at 9")));

  ScriptedSession model(32);
  Generator generator(model.session, greedy, delimiters.stop);
  std::vector<Token> shown;
  const Turn turn = generator.run({{6}}, 20, [&](Token token) { shown.push_back(token); });
  EXPECT_THAT(turn.tokens, ElementsAre(7, 8, 9));
  EXPECT_THAT(shown, ElementsAre(7, 8));
  EXPECT_EQ(turn.ending, Ending::stop_id);
  EXPECT_THAT(generator.run({{0}}, 20).tokens, ElementsAre(1, 2));
}

TEST(Generator, KeepsEveryTokenAcrossTurns) {
  ScriptedSession model(32);
  Generator generator(model.session, greedy, {});
  EXPECT_EQ(generator.run({{1, 2}}, 2).ending, Ending::length);
  EXPECT_THAT(generator.run({{10}}, 1).tokens, ElementsAre(11));
  EXPECT_THAT(generator.run({}, 1).tokens, ElementsAre(12));
  EXPECT_TRUE(std::ranges::equal(model.session.tokens(), std::vector{1, 2, 3, 4, 10, 11}));
}

TEST(Generator, RefusesAPromptThatFillsTheContextAndGoesOn) {
  ScriptedSession model(8);
  Generator generator(model.session, greedy, {});
  for (const int length : {8, 9}) {
    EXPECT_THAT(refusal([&] { generator.run(std::vector<Token>(length), 5); }),
                AllOf(HasSubstr(std::to_string(length) + " tokens"), HasSubstr("context of 8")));
  }
  const Turn turn = generator.run(std::vector<Token>(7), 5);
  EXPECT_THAT(turn.tokens, ElementsAre(1));
  EXPECT_EQ(turn.ending, Ending::context);
}

TEST(Generator, CountsEarlierTurnsAgainstTheContext) {
  ScriptedSession model(8);
  Generator generator(model.session, greedy, {});
  generator.run(std::vector<Token>(5), 1);
  EXPECT_THAT(refusal([&] { generator.run(std::vector<Token>(5), 1); }),
              AllOf(HasSubstr("11 tokens"), HasSubstr("context of 8")));
  EXPECT_THAT(generator.run({{4}}, 1).tokens, ElementsAre(5));
}

TEST(Generator, RefusesAnEmptyPrompt) {
  ScriptedSession model(8);
  EXPECT_THAT(refusal([&] { Generator(model.session, greedy, {}).run({}, 1); }), HasSubstr("empty"));
}

}  // namespace
}  // namespace assay
