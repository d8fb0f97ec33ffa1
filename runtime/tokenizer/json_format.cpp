// Hugging Face's tokenizer.json. simdjson reads it because loading counts towards the time to the first
// token.

#include <fmt/format.h>
#include <simdjson.h>

#include <array>

#include "assay/runtime/error.h"
#include "assay/runtime/tokenizer/alphabet.h"
#include "assay/runtime/tokenizer/formats.h"
#include "assay/runtime/tokenizer/pipeline.h"
#include "assay/runtime/tokenizer/unicode.h"

namespace assay {
namespace {

namespace dom = simdjson::dom;

/// What ByteLevel splits by when `use_regex` is on.
constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Digits asks Rust what a number is, and Rust is a version of Unicode ahead of the library's patterns.
constexpr std::string_view digit_pattern = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

/// An object in the file, which knows its name for messages. A null counts as absent.
class Section {
 public:
  Section(dom::element value, std::string name) : name_(std::move(name)) {
    if (value.get(object_) != simdjson::SUCCESS) throw InputError("{} should be an object", name_);
  }

  bool has(std::string_view key) const {
    return object_[key].error() == simdjson::SUCCESS && !object_[key].is_null();
  }

  template <class T>
  T get(std::string_view key) const {
    T value{};
    if (object_[key].get(value) == simdjson::SUCCESS) return value;
    throw InputError("{} {}", path(key), has(key) ? "has the wrong type" : "is missing");
  }

  bool flag(std::string_view key, bool absent = false) const { return has(key) ? get<bool>(key) : absent; }
  std::string_view text(std::string_view key) const { return get<std::string_view>(key); }
  std::string_view type() const { return text("type"); }
  Section section(std::string_view key) const { return {get<dom::element>(key), path(key)}; }

  std::vector<Section> list(std::string_view key) const {
    std::vector<Section> items;
    if (!has(key)) return items;
    for (const dom::element item : get<dom::array>(key)) {
      items.emplace_back(item, fmt::format("{}[{}]", path(key), items.size()));
    }
    return items;
  }

  [[noreturn]] void refuse(std::string_view key) const {
    throw InputError("{} = {:.80} is not supported", path(key), simdjson::minify(get<dom::element>(key)));
  }

 private:
  std::string path(std::string_view key) const {
    return name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key);
  }

  dom::object object_;
  std::string name_;
};

void flatten(const Section& step, std::string_view members, std::vector<Section>& steps) {
  if (step.type() != "Sequence") return steps.push_back(step);
  for (const Section& member : step.list(members)) flatten(member, members, steps);
}

/// A stage is absent, one step, or a Sequence that lists more under `members`.
std::vector<Section> steps_of(const Section& root, std::string_view stage, std::string_view members) {
  std::vector<Section> steps;
  if (root.has(stage)) flatten(root.section(stage), members, steps);
  return steps;
}

Pattern read_pattern(const Section& step) {
  const Section pattern = step.section("pattern");
  return pattern.has("String") ? Pattern::literal(pattern.text("String"))
                               : Pattern::regex(pattern.text("Regex"));
}

Normalizer read_normalizer(const Section& step) {
  using enum NormalForm;
  for (const auto& [name, form] : {std::pair{"NFC", nfc}, {"NFD", nfd}, {"NFKC", nfkc}, {"NFKD", nfkd}}) {
    if (step.type() == name) return [form = form](std::string_view text) { return normalize(text, form); };
  }
  if (step.type() == "Prepend") {
    return [prefix = std::string(step.text("prepend"))](std::string_view text) {
      return text.empty() ? "" : prefix + std::string(text);
    };
  }
  if (step.type() != "Replace") step.refuse("type");
  return [pattern = read_pattern(step), content = std::string(step.text("content"))](std::string_view text) {
    std::string replaced;
    pattern.split(text, [&](std::string_view part, bool matched) { replaced += matched ? content : part; });
    return replaced;
  };
}

Splitter read_split(const Section& step) {
  Splitter splitter{.pattern = read_pattern(step)};
  if (step.text("behavior") == "Removed") {
    splitter.keeps_matches = step.flag("invert");
    splitter.keeps_gaps = !splitter.keeps_matches;
  } else if (step.text("behavior") != "Isolated") {
    step.refuse("behavior");
  }
  return splitter;
}

Splitter read_byte_level(const Section& step) {
  Splitter splitter;
  if (step.flag("add_prefix_space", true)) {
    splitter.rewrite = [](std::string_view part, bool) {
      return (part.starts_with(' ') ? "" : " ") + std::string(part);
    };
  }
  if (step.flag("use_regex", true)) splitter.pattern = Pattern::regex(gpt2_pattern);
  return splitter;
}

/// Metaspace's "always", "first" or "never".
std::string_view prepend_scheme(const Section& step) {
  if (step.text("replacement") != space_mark) step.refuse("replacement");
  if (!step.flag("add_prefix_space", true)) return "never";
  const std::string_view scheme = step.has("prepend_scheme") ? step.text("prepend_scheme") : "always";
  if (scheme != "always" && scheme != "first" && scheme != "never") step.refuse("prepend_scheme");
  return scheme;
}

Splitter read_metaspace(const Section& step) {
  Splitter splitter;
  splitter.rewrite = [scheme = std::string(prepend_scheme(step))](std::string_view part, bool first) {
    std::string marked = replace_all(part, " ", space_mark);
    const bool prepends = scheme == "always" || (scheme == "first" && first);
    if (prepends && !marked.starts_with(space_mark)) marked.insert(0, space_mark);
    return marked;
  };
  if (step.flag("split", true)) splitter.pattern = Pattern::regex(fmt::format("{0}[^{0}]*", space_mark));
  return splitter;
}

Splitter read_splitter(const Section& step) {
  if (step.type() == "Split") return read_split(step);
  if (step.type() == "ByteLevel") return read_byte_level(step);
  if (step.type() == "Metaspace") return read_metaspace(step);
  if (step.type() != "Digits") step.refuse("type");
  return {.pattern =
              Pattern::regex(fmt::format("{}{}", digit_pattern, step.flag("individual_digits") ? "" : "+"))};
}

void read_splitters(const Section& root, Pipeline& pipeline) {
  pipeline.spelling = Spelling::pieces;
  for (const Section& step : steps_of(root, "pre_tokenizer", "pretokenizers")) {
    if (pipeline.spelling == Spelling::byte_alphabet) {
      throw InputError("the pre-tokenizer {:?} after ByteLevel is not supported", step.type());
    }
    pipeline.splitters.push_back(read_splitter(step));
    if (step.type() == "ByteLevel") pipeline.spelling = Spelling::byte_alphabet;
  }
}

/// A merge is written "left right" or, since 2024, ["left", "right"].
std::array<std::string_view, 2> halves_of(dom::element merge) {
  std::array<std::string_view, 2> halves;
  if (std::string_view text; merge.get(text) == simdjson::SUCCESS) {
    const std::size_t space = text.find(' ');
    if (space != std::string_view::npos) return {text.substr(0, space), text.substr(space + 1)};
  } else if (merge.at(0).get(halves[0]) == simdjson::SUCCESS &&
             merge.at(1).get(halves[1]) == simdjson::SUCCESS) {
    return halves;
  }
  throw InputError("the merge {:.80} is not a pair of tokens", simdjson::minify(merge));
}

MergeTable read_merges(dom::array list, const Vocabulary& vocabulary) {
  if (list.size() > Vocabulary::max_size) throw InputError("more than {} merges", Vocabulary::max_size);
  const auto id_of = [&](std::string_view token) {
    const Token id = vocabulary.find(token);
    if (id == no_token) throw InputError("a merge needs the token {:?}, which the vocabulary lacks", token);
    return id;
  };
  MergeTable merges(list.size());
  std::string joined;
  int rank = 0;
  for (const dom::element merge : list) {
    const auto [left, right] = halves_of(merge);
    joined.assign(left).append(right);
    merges.add(id_of(left), id_of(right), {id_of(joined), static_cast<float>(rank++)});
  }
  return merges;
}

Bpe read_model(const Section& section) {
  if (section.has("type") && section.type() != "BPE") section.refuse("type");
  if (section.has("dropout") && section.get<double>("dropout") != 0) section.refuse("dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (section.has(affix) && !section.text(affix).empty()) section.refuse(affix);
  }
  Bpe model{.whole_words = section.flag("ignore_merges"),
            .byte_fallback = section.flag("byte_fallback"),
            .fuse_unknown = section.flag("fuse_unk")};
  const auto tokens = section.get<dom::object>("vocab");
  model.vocabulary.reserve(tokens.size());
  for (const auto [token, value] : tokens) {
    std::int64_t id = 0;
    if (value.get(id) != simdjson::SUCCESS) throw InputError("the id of {:?} is not a whole number", token);
    model.vocabulary.add(token, id);
  }
  model.merges = read_merges(section.get<dom::array>("merges"), model.vocabulary);
  if (section.has("unk_token")) model.unknown = model.vocabulary.find(section.text("unk_token"));
  return model;
}

/// As in `tokenizers`, the ids in the list count for nothing: a token keeps its id in the model, or takes the
/// next free one.
void read_added_tokens(const Section& root, Pipeline& pipeline) {
  Token next_id = pipeline.model.vocabulary.count();
  std::map<std::string_view, Token> ids;
  for (const Section& token : root.list("added_tokens")) {
    if (token.flag("single_word")) token.refuse("single_word");
    const std::string_view content = token.text("content");
    if (content.empty()) continue;
    Token& id = ids.try_emplace(content, pipeline.model.vocabulary.find(content)).first->second;
    if (id == no_token) id = next_id++;

    const Marker marker{id, token.flag("lstrip"), token.flag("rstrip")};
    if (token.flag("normalized")) {
      pipeline.normalized_markers.add(pipeline.normalize(content), marker);
    } else {
      pipeline.markers.add(content, marker);
    }
    const std::string piece =
        pipeline.spelling == Spelling::pieces ? from_piece(content) : std::string(content);
    pipeline.marker_pieces[id] = token.flag("special") ? "" : piece;
  }
}

/// The token that the post-processor's template puts before a single text.
std::optional<Token> read_bos(const Section& root) {
  std::optional<Token> bos;
  for (const Section& step : steps_of(root, "post_processor", "processors")) {
    if (step.type() == "ByteLevel") continue;  // It only trims offsets.
    if (step.type() != "TemplateProcessing") step.refuse("type");
    for (const Section& item : step.list("single")) {
      if (!item.has("SpecialToken")) break;
      const Section token = step.section("special_tokens").section(item.section("SpecialToken").text("id"));
      const dom::array ids = token.get<dom::array>("ids");
      std::uint64_t id = 0;
      if (ids.size() != 1 || ids.at(0).get(id) != simdjson::SUCCESS || id >= Vocabulary::max_size)
        token.refuse("ids");
      if (bos) step.refuse("single");
      bos = static_cast<Token>(id);
    }
  }
  return bos;
}

/// Decoding undoes the vocabulary's spelling; all that the decoder adds is whether a first space is dropped.
bool drops_leading_space(const Section& root) {
  bool drops = false;
  for (const Section& step : steps_of(root, "decoder", "decoders")) {
    const std::string_view type = step.type();
    if (type == "Strip") {
      drops = step.get<std::uint64_t>("start") > 0;
    } else if (type == "Metaspace") {
      drops = prepend_scheme(step) != "never";
    } else if (type != "ByteLevel" && type != "ByteFallback" && type != "Fuse" && type != "Replace") {
      step.refuse("type");
    }
  }
  return drops;
}

}  // namespace

std::unique_ptr<Tokenizer> parse_tokenizer_json(std::string_view bytes) {
  dom::parser parser;
  dom::element document;
  const simdjson::error_code error = parser.parse(bytes.data(), bytes.size()).get(document);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error != simdjson::SUCCESS) throw InputError("damaged JSON: {}", simdjson::error_message(error));
  const Section root(document, "");
  if (!root.has("model")) throw InputError("this JSON file has no \"model\", so it is not a tokenizer.json");

  Pipeline pipeline;
  pipeline.model = read_model(root.section("model"));
  for (const Section& step : steps_of(root, "normalizer", "normalizers")) {
    pipeline.normalizers.push_back(read_normalizer(step));
  }
  read_splitters(root, pipeline);
  read_added_tokens(root, pipeline);
  pipeline.bos = read_bos(root);
  pipeline.adds_leading_space = drops_leading_space(root);
  return make_tokenizer(std::move(pipeline));
}

}  // namespace assay
