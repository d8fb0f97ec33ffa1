#include "assay/exporters/activations/quieted_model.h"

#include <algorithm>

#include "assay/exporters/transforms/transforms.h"

namespace assay {
namespace {

// A model is loudest on its first token, and on those that say least, such as commas, spaces and "the".
constexpr std::string_view sentence =
    "The storm had passed, and in the morning the town was quiet.\n\n"
    "1. Check the roof. 2. Call the office at 9:30, or write to them.";
constexpr std::size_t sentence_tokens = 32;

/// Without a tokenizer, low ids stand in, since they are those of punctuation and the commonest words.
std::vector<Token> probe_tokens(const ModelConfig& config, const Tokenizer* tokenizer) {
  std::vector<Token> tokens;
  if (tokenizer != nullptr) tokens = tokenizer->encode(sentence);
  const std::optional<Token> bos = tokenizer != nullptr ? tokenizer->bos() : config.bos;
  if (bos) tokens.insert(tokens.begin(), *bos);
  for (Token id = 1; tokens.size() < sentence_tokens; id += 10) tokens.push_back(id % config.vocabulary);
  tokens.resize(sentence_tokens);
  return tokens;
}

}  // namespace

bool needs_quieting(const Manifest& planned) {
  const Recipe& recipe = planned.recipe;
  if (recipe.option("transforms") == "none" || recipe.algorithm == "rtn" || recipe.algorithm == "hqq")
    return false;
  return std::ranges::any_of(planned.graph.tensors, [&](const Tensor& tensor) {
    return tensor.scheme.activation_bits > 0 &&
           (tensor.scheme.activation_group == 0 || recipe.option("activation_group") == "token");
  });
}

QuietedModel::QuietedModel(const Checkpoint& checkpoint, const Tokenizer* tokenizer,
                           const ExportOptions& options)
    : checkpoint_(checkpoint, false), options_(options) {
  if (options.calibration != nullptr) {
    calibration_ = *options.calibration;
    options_.calibration = &calibration_;
  } else {
    const std::vector<Token> tokens = probe_tokens(checkpoint.config(), tokenizer);
    CalibrationOptions pass{.threads = options.threads};
    if (options.progress)
      pass.progress = [&](std::string_view, double done) { options.progress("find loud channels", done); };
    calibration_.values = observe_channels(checkpoint, {&tokens, 1}, pass);
  }
  quiet_loud_channels(checkpoint_, calibration_, options.recipe.linear_scheme());
}

}  // namespace assay
