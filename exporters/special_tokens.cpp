#include "assay/exporters/special_tokens.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "assay/runtime/error.h"

namespace assay {
namespace {

using Json = nlohmann::json;

constexpr std::size_t longest_metadata = 1 << 16;

Json parse_metadata(const std::string& text) {
  if (text.empty()) return Json::object();
  if (text.size() > longest_metadata)
    throw InputError("the metadata is longer than {} bytes", longest_metadata);
  try {
    Json metadata = Json::parse(text);
    if (!metadata.is_object()) throw InputError("the metadata must be a JSON object");
    return metadata;
  } catch (const Json::exception& error) {
    throw InputError("the metadata is not valid JSON: {}", error.what());
  }
}

/// The id, or list of ids, under `key`.
std::vector<Token> ids_in(const Json& metadata, const char* key, int vocabulary) {
  std::vector<Token> ids;
  const auto found = metadata.find(key);
  if (found == metadata.end()) return ids;
  // Iterating over a number gives that number.
  for (const Json& id : *found) {
    if (found->is_object() || !id.is_number_unsigned() || id >= vocabulary) {
      throw InputError("the metadata's {} must be token ids below the vocabulary's size, {}", key,
                       vocabulary);
    }
    ids.push_back(id.get<Token>());
  }
  return ids;
}

bool contains(const std::vector<Token>& ids, Token id) { return std::ranges::find(ids, id) != ids.end(); }

}  // namespace

SpecialTokens gather_special_tokens(const ModelConfig& config, const Tokenizer* tokenizer,
                                    const std::string& metadata) {
  const Json given = parse_metadata(metadata);
  SpecialTokens result{.bos = config.bos};
  if (tokenizer != nullptr && tokenizer->bos()) result.bos = tokenizer->bos();
  if (config.bos && config.bos != result.bos) {
    result.notes.push_back(fmt::format(
        "the model's BOS is {} and the tokenizer's is {}; using the tokenizer's", *config.bos, *result.bos));
  }
  const std::vector<Token> bos = ids_in(given, "get_bos_id", config.vocabulary);
  if (bos.size() > 1) throw InputError("the metadata's get_bos_id must be one id");
  if (!bos.empty()) result.bos = bos[0];

  const std::vector<Token> tokenizers = tokenizer != nullptr ? tokenizer->eos() : std::vector<Token>();
  const auto shared = [&](Token id) { return contains(tokenizers, id); };
  if (!config.eos.empty() && !tokenizers.empty() && std::ranges::none_of(config.eos, shared)) {
    result.notes.push_back(
        fmt::format("the model's EOS is {} and the tokenizer's is {}; generation stops at both",
                    fmt::join(config.eos, ", "), fmt::join(tokenizers, ", ")));
  }
  for (const auto& ids : {ids_in(given, "get_eos_id", config.vocabulary),
                          ids_in(given, "get_eos_ids", config.vocabulary), config.eos, tokenizers}) {
    for (const Token id : ids) {
      // A model cannot emit an id beyond its vocabulary, so there is no need to stop at one.
      if (id >= 0 && id < config.vocabulary && !contains(result.eos, id)) result.eos.push_back(id);
    }
  }
  if (result.bos && (*result.bos < 0 || *result.bos >= config.vocabulary)) {
    result.notes.push_back(fmt::format("BOS {} is outside the vocabulary, and is left out", *result.bos));
    result.bos.reset();
  }
  return result;
}

}  // namespace assay
