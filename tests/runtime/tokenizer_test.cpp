#include "assay/runtime/tokenizer/tokenizer.h"

#include <fmt/core.h>

#include <random>

#include "assay/runtime/tokenizer/alphabet.h"
#include "assay/runtime/tokenizer/text_stream.h"
#include "assay/runtime/tokenizer/unicode.h"
#include "scratch.h"

namespace assay {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view gpt2_split = R"({"type": "ByteLevel", "add_prefix_space": false})";
constexpr std::string_view llama3_split = R"({"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "[^\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}"}},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]})";

using Pairs = std::vector<std::pair<std::string, std::string>>;

/// A byte-level tokenizer.json in which each byte's id is its value. `stages` are its other members.
std::string byte_level_json(const Pairs& merges, std::string_view pre_tokenizer = gpt2_split,
                            std::string_view stages = "", std::string_view model_options = "") {
  const auto quoted = [](std::string_view bytes) {
    return '"' + replace_all(replace_all(to_byte_alphabet(bytes), "\\", "\\\\"), "\"", "\\\"") + '"';
  };
  std::string vocabulary;
  std::string pairs;
  int id = 0;
  for (; id < 256; ++id)
    vocabulary += fmt::format(",{}:{}", quoted(std::string(1, static_cast<char>(id))), id);
  for (const auto& [left, right] : merges) {
    vocabulary += fmt::format(",{}:{}", quoted(left + right), id++);
    pairs += fmt::format("{}[{},{}]", pairs.empty() ? "" : ",", quoted(left), quoted(right));
  }
  return fmt::format(R"({{{} "pre_tokenizer": {}, "model": {{{} "vocab": {{{}}}, "merges": [{}]}}}})", stages,
                     pre_tokenizer, model_options, vocabulary.substr(1), pairs);
}

/// The 256 bytes, then "33", "333" and "(a".
std::string tiktoken_file() {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string file;
  for (int byte = 0; byte < 256; ++byte)
    file += fmt::format("{}{}== {}\n", digits[byte / 4], digits[byte % 4 * 16], byte);
  return file + "MzM= 256\nMzMz 257\nKGE= 258\n";
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Llama 2's layout: three special tokens, the bytes, then pieces whose scores fall.
std::vector<std::string> llama_pieces() {
  std::vector<std::string> pieces{"<unk>", "<s>", "</s>"};
  for (int byte = 0; byte < 256; ++byte) pieces.push_back(byte_piece(byte));
  pieces.insert(pieces.end(), {" a", " b", "ab", " ", "a", "b"});
  return pieces;
}
enum LlamaId : Token { first_byte = 3, space_a = 259, space_b, ab, space, a, b };

std::string bin_file(bool executorch) {
  std::vector<std::string> pieces = llama_pieces();
  if (!executorch) pieces[1] = "\n<s>\n";
  std::string file = executorch ? bytes_of<int>(pieces.size()) + bytes_of(1) + bytes_of(2) : "";
  file += bytes_of(6);
  float score = 0;
  for (const std::string& piece : pieces) file += bytes_of(score--) + bytes_of<int>(piece.size()) + piece;
  return file;
}

/// The same as a protobuf, by the field numbers of sentencepiece_model.proto.
std::string sentencepiece_file() {
  const auto field = [](char tag, const std::string& value) {
    return std::string{tag, static_cast<char>(value.size())} + value;
  };
  constexpr char normal = 1, unknown = 2, control = 3, byte = 6;
  std::string file;
  int id = 0;
  for (const std::string& piece : llama_pieces()) {
    const char type = id == 0 ? unknown : id < first_byte ? control : id < space_a ? byte : normal;
    const std::string score = '\x15' + bytes_of(static_cast<float>(-id++));
    file += field('\x0A', field('\x0A', replace_all(piece, " ", space_mark)) + score + '\x18' + type);
  }
  const std::string bpe_with_byte_fallback = "\x18\x02\x98\x02\x01";
  const std::string keeps_white_space{'\x20', 0};
  return file + field('\x12', bpe_with_byte_fallback) + field('\x1A', keeps_white_space);
}

std::vector<std::string> pieces_of(const std::string& file, std::string_view text) {
  const auto tokenizer = Tokenizer::parse(file, "file");
  std::vector<std::string> pieces;
  for (const Token id : tokenizer->encode(text)) pieces.push_back(tokenizer->piece(id));
  return pieces;
}

std::string refusal_of(const std::string& file) {
  return refusal([&] { Tokenizer::parse(file, "my/tokenizer"); });
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  EXPECT_THAT(pieces_of(byte_level_json({{"b", "c"}, {"a", "b"}}), "abc"), ElementsAre("a", "bc"));
  EXPECT_THAT(pieces_of(byte_level_json({{"a", "b"}, {"b", "c"}}), "abc"), ElementsAre("ab", "c"));
  EXPECT_THAT(pieces_of(byte_level_json({{"a", "a"}}), "aaa aaa"), ElementsAre("aa", "a", " ", "aa", "a"));
}

TEST(Tokenizer, TakesAWholeWordOnlyWhenTheFileSaysSo) {
  const Pairs merges{{"b", "c"}, {"a", "b"}, {"ab", "c"}};
  EXPECT_THAT(pieces_of(byte_level_json(merges), "abc"), ElementsAre("a", "bc"));
  EXPECT_THAT(pieces_of(byte_level_json(merges, gpt2_split, "", R"("ignore_merges": true,)"), "abc"),
              ElementsAre("abc"));
}

TEST(Tokenizer, SplitsDigitsByTheModelsOwnRule) {
  const Pairs merges{{"3", "3"}, {"33", "33"}, {"33", "3"}, {"7", "7"}, {"77", "7"}};
  EXPECT_THAT(pieces_of(byte_level_json(merges, llama3_split), "3333+777"),
              ElementsAre("333", "3", "+", "777"));
  EXPECT_THAT(pieces_of(byte_level_json(merges), "3333+777"), ElementsAre("3333", "+", "777"));
  EXPECT_THAT(pieces_of(tiktoken_file(), "3333+"), ElementsAre("333", "3", "+"));
}

TEST(Tokenizer, ByteLevelSplitsOnlyWhenAskedTo) {
  EXPECT_THAT(pieces_of(byte_level_json({{"(", "a"}}, llama3_split), "(a"), ElementsAre("(a"));
  EXPECT_THAT(pieces_of(byte_level_json({{"(", "a"}}), "(a"), ElementsAre("(", "a"));
}

TEST(Tokenizer, LeavesTheLastSpaceToTheNextWord) {
  const Pairs merges{{"\n", " "}, {" ", "\n"}, {" ", "R"}};
  EXPECT_THAT(pieces_of(byte_level_json(merges), "= \n R"), ElementsAre("=", " \n", " R"));
}

TEST(Tokenizer, ClassesCharactersAsTheReferenceLibrariesDo) {
  const std::string file = byte_level_json({{"'", "s"}});
  EXPECT_EQ(pieces_of(file, "\U00011F04's").back(), "'s") << "a letter since Unicode 15";
  EXPECT_EQ(pieces_of(file, "\u180E's").back(), "s") << "no white space since Unicode 6.3";
}

TEST(Tokenizer, EncodesAWordOfAMillionLetters) {
  const auto tokenizer = Tokenizer::parse(byte_level_json({{"a", "a"}, {"aa", "aa"}}), "file");
  EXPECT_TRUE(tokenizer->encode(std::string(1'000'000, 'a')) == std::vector<Token>(250'000, 257));
}

TEST(Tokenizer, Normalizes) {
  const std::string file =
      byte_level_json({{"\xC3", "\xA9"}}, gpt2_split, R"("normalizer": {"type": "NFC"},)");
  EXPECT_THAT(pieces_of(file, "e\u0301"), ElementsAre("é"));
}

TEST(Tokenizer, FindsTheLongestAddedTokenAndItsBos) {
  const auto tokenizer = Tokenizer::parse(byte_level_json({}, gpt2_split, R"(
      "added_tokens": [{"id": 256, "content": "<s>", "special": true},
                       {"id": 257, "content": "<s>x", "lstrip": true, "rstrip": true}],
      "post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"}, {"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
          "special_tokens": {"<s>": {"ids": [256]}}}]},)"),
                                          "file");
  EXPECT_THAT(tokenizer->encode("<s> a\u00A0<s>x b<s"), ElementsAre(256, ' ', 'a', 257, 'b', '<', 's'));
  EXPECT_EQ(decode(*tokenizer, {{256, 257, 9999}}), "<s>x");
  EXPECT_EQ(tokenizer->size(), 258);
  EXPECT_EQ(tokenizer->bos(), 256);
  EXPECT_THAT(tokenizer->eos(), IsEmpty());
  EXPECT_EQ(Tokenizer::parse(byte_level_json({}), "file")->bos(), std::nullopt);
}

TEST(Tokenizer, GivesTiktokenLlama3sSpecialTokens) {
  const auto tokenizer = Tokenizer::parse(tiktoken_file(), "file");
  constexpr Token first = 259;
  EXPECT_EQ(tokenizer->size(), first + 256);
  EXPECT_EQ(tokenizer->bos(), first);
  EXPECT_THAT(tokenizer->eos(), ElementsAre(first + 1, first + 8, first + 9));
  EXPECT_THAT(tokenizer->encode("(a<|eot_id|><|reserved_special_token_245|>"),
              ElementsAre(258, first + 9, first + 255));
}

TEST(Tokenizer, RefusesOptionsThatItLacksByName) {
  const auto split = [](std::string_view behavior, std::string_view regex) {
    return byte_level_json(
        {}, fmt::format(R"({{"type": "Split", "behavior": "{}", "pattern": {{"Regex": "{}"}}}})", behavior,
                        regex));
  };
  const Pairs cases{
      {byte_level_json({}, R"({"type": "Whitespace"})"), R"(pre_tokenizer.type = "Whitespace")"},
      {byte_level_json({}, gpt2_split, R"("normalizer": {"type": "Lowercase"},)"), "Lowercase"},
      {byte_level_json({}, gpt2_split, R"("decoder": {"type": "WordPiece"},)"), "WordPiece"},
      {byte_level_json({}, gpt2_split, R"("post_processor": {"type": "BertProcessing"},)"), "BertProcessing"},
      {byte_level_json({}, gpt2_split, R"("added_tokens": [{"content": "x", "single_word": true}],)"),
       "single_word"},
      {byte_level_json({}, gpt2_split, "", R"("type": "Unigram",)"), "Unigram"},
      {byte_level_json({}, gpt2_split, "", R"("dropout": 0.1,)"), "model.dropout"},
      {byte_level_json({}, gpt2_split, "", R"("end_of_word_suffix": "</w>",)"), "end_of_word_suffix"},
      {byte_level_json(
           {}, R"({"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}]})"),
       "after ByteLevel"},
      {split("Contiguous", "a"), "Contiguous"},
      {split("Isolated", R"(\\w+)"), R"("\w")"},
      {split("Isolated", "a{1,3}+"), R"("}+")"},
      {split("Isolated", "[a[b]]"), R"("[b")"},
      {split("Isolated", "a*"), "empty text"},
      {split("Isolated", "(a"), "malformed"},
  };
  for (const auto& [file, cause] : cases)
    EXPECT_THAT(refusal_of(file), AllOf(HasSubstr("my/tokenizer: "), HasSubstr(cause)));
}

TEST(Tokenizer, NamesWhatIsWrongWithAFile) {
  const std::string bin = bin_file(true);
  const Pairs cases{
      {"", "empty"},
      {"hello", "not a tokenizer.json"},
      {std::string("\xFF\xFE{\0\"\0", 6), "UTF-16"},
      {R"({"vocab_size": 3})", "no \"model\""},
      {byte_level_json({}).substr(0, 500), "damaged JSON"},
      {R"({"model": )" + std::string(100'000, '[') + '}', "damaged JSON"},
      {R"({"model": {"vocab": {"a": 0}, "merges": ["a b"]}})", "which the vocabulary lacks"},
      {R"({"model": {"vocab": {"a": 0, "b": 0}, "merges": []}})", "two tokens have the id 0"},
      {R"({"model": {"vocab": {"a": 2000000000}, "merges": []}})", "token id 2000000000"},
      {R"({"model": {"vocab": {}, "merges": []}})", "vocabulary is empty"},
      {tiktoken_file() + "QUJD 26", "rank 259"},
      {"IQ== 0\n", "no token for the byte 0"},
      {bin.substr(0, bin.size() - 1), "cut short"},
      {bin.substr(0, bin.size() - 9), "expected 265 tokens, found 264"},
      {sentencepiece_file().substr(0, 100), "damaged SentencePiece"},
      // An unknown piece, and one that is a NUL.
      {std::string("\n\5\n\1?\x18\2\n\3\n\1\0", 12), "damaged SentencePiece"},
  };
  for (const auto& [file, cause] : cases)
    EXPECT_THAT(refusal_of(file), AllOf(HasSubstr("my/tokenizer: "), HasSubstr(cause)));
}

TEST(Tokenizer, DamagedFilesAreRefusedOrWork) {
  std::mt19937 random(1);
  for (const std::string& whole : {byte_level_json({{"a", "b"}}, llama3_split), tiktoken_file(),
                                   bin_file(true), bin_file(false), sentencepiece_file()}) {
    int refused = 0;
    for (int trial = 0; trial < 300; ++trial) {
      std::string file = whole;
      file[random() % (trial % 2 == 0 ? file.size() : 200)] = static_cast<char>(random());
      if (trial % 5 == 0) file.resize(random() % file.size());
      try {
        const auto tokenizer = Tokenizer::parse(file, "file");
        const std::string text = decode(*tokenizer, tokenizer->encode("<s>ab (a 3333 é🙂\n"));
        EXPECT_EQ(valid_utf8_prefix(text), text.size());
      } catch (const std::invalid_argument&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 60);
  }
}

TEST(Tokenizer, ReadsTextFormatsAsWindowsSavesThem) {
  for (const std::string& file : {byte_level_json({{"(", "a"}}, llama3_split), tiktoken_file()}) {
    EXPECT_THAT(pieces_of("\xEF\xBB\xBF" + replace_all(file, "\n", "\r\n") + "\r\n", "(a"),
                ElementsAre("(a"));
  }
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  EXPECT_THAT(refusal([] { pieces_of(tiktoken_file(), "caf\xE9!"); }), HasSubstr("not UTF-8 at byte 3"));
}

TEST(Tokenizer, LoadsFromAFolder) {
  const Scratch folder;
  EXPECT_THAT(refusal([&] { Tokenizer::load(folder.path()); }), HasSubstr("no tokenizer.json"));
  folder.write("tokenizer.model", tiktoken_file());
  EXPECT_EQ(Tokenizer::load(folder.path())->size(), 259 + 256);
  folder.write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
  EXPECT_THAT(refusal([&] { Tokenizer::load(folder.path()); }), HasSubstr("git lfs pull"));
}

TEST(TextStream, RepairsBytesThatAreNoCharacter) {
  const auto tokenizer = Tokenizer::parse(tiktoken_file(), "file");
  EXPECT_EQ(decode(*tokenizer, {{'a', 0x80, 0xE2, 0x82, 'b', 0xFF}}), "a\uFFFD\uFFFDb\uFFFD");
}

/// One model in each of the formats that hold SentencePiece's.
class LlamaFormat : public testing::TestWithParam<int> {
 protected:
  std::unique_ptr<Tokenizer> tokenizer_ =
      Tokenizer::parse(GetParam() == 2 ? sentencepiece_file() : bin_file(GetParam() == 1), "file");
};
INSTANTIATE_TEST_SUITE_P(Tokenizer, LlamaFormat, testing::Range(0, 3));

TEST_P(LlamaFormat, MergesByScoreAfterALeadingSpace) {
  EXPECT_THAT(tokenizer_->encode("ab bab  a"), ElementsAre(space_a, b, space_b, ab, space, space_a));
  EXPECT_THAT(tokenizer_->encode(""), IsEmpty());
}

TEST_P(LlamaFormat, KnowsItsMarkers) {
  EXPECT_THAT(tokenizer_->encode("<s>a</s>"), ElementsAre(1, space_a, 2));
  EXPECT_EQ(tokenizer_->bos(), 1);
  EXPECT_THAT(tokenizer_->eos(), ElementsAre(2));
}

TEST_P(LlamaFormat, FallsBackOnBytes) {
  const std::vector<Token> ids = tokenizer_->encode("🙂");
  EXPECT_THAT(ids,
              ElementsAre(space, first_byte + 0xF0, first_byte + 0x9F, first_byte + 0x99, first_byte + 0x82));
  EXPECT_EQ(decode(*tokenizer_, ids), "🙂");
}

TEST_P(LlamaFormat, StreamHoldsAPartialCharacter) {
  TextStream stream(*tokenizer_);
  EXPECT_EQ(stream.push(first_byte + 0xC3), "");
  EXPECT_EQ(stream.push(first_byte + 0xA9), "é");
  EXPECT_EQ(stream.push(first_byte + 0xC3), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST_P(LlamaFormat, StreamDropsOnlyTheFirstSpace) {
  TextStream stream(*tokenizer_);
  EXPECT_EQ(stream.push(1), "");
  EXPECT_EQ(stream.push(space_a), "a");
  EXPECT_EQ(stream.push(space_b), " b");
  EXPECT_EQ(decode(*tokenizer_, tokenizer_->encode(" a")), " a");
}

}  // namespace
}  // namespace assay
