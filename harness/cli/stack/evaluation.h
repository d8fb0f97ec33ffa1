#pragma once

#include <optional>
#include <span>
#include <vector>

#include "assay/exporters/float_model.h"
#include "assay/runtime/session.h"

namespace assay {

using TextWindow = std::vector<Token>;

/// Rows of logits held at once. With a large vocabulary, each is half a megabyte.
constexpr int rows_per_call = 128;

/// The negative log-probability of a token.
double loss_of(std::span<const float> logits, Token next);

/// The shortest window whose second half predicts a token.
constexpr int shortest_window = 3;

/// Cuts tokens into at most `limit` disjoint windows of `length`, each led by the BOS if there is one. What
/// is left over is dropped, unless it is all there is.
std::vector<TextWindow> cut_windows(std::span<const Token> tokens, std::optional<Token> bos, int length,
                                    int limit);

/// A mean, and its 95% interval when there are two windows or more. Windows are the independent samples,
/// since the tokens within one are not.
struct MeanOverWindows {
  double mean = 0;
  std::optional<std::pair<double, double>> interval;
};

struct TextScores {
  int scored_tokens = 0;
  MeanOverWindows perplexity;

  // These need a reference.
  MeanOverWindows reference_perplexity;
  MeanOverWindows kl;
  MeanOverWindows top1;
};

/// Scores the predictions made in the second half of each window, and compares them with those of `reference`
/// unless it is null. Memory does not grow with the text.
TextScores score_windows(Session& session, std::span<const TextWindow> windows, const FloatModel* reference,
                         const Progress& progress);

}  // namespace assay
