#include "assay/harness/cli/stack/evaluation.h"

#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>

#include "assay/results/statistics/summary.h"
#include "assay/runtime/generation/softmax.h"

namespace assay {
namespace {

/// The float model holds this many tokens' activations, and reads the checkpoint once for them.
constexpr int reference_batch_tokens = 8192;

constexpr double unbounded = std::numeric_limits<double>::infinity();

MeanOverWindows summarize(const std::vector<double>& values, double highest = unbounded) {
  MeanOverWindows result{mean_of(values)};
  if (values.size() < 2) return result;
  const auto count = static_cast<double>(values.size());
  const double margin =
      quantile(boost::math::students_t(count - 1), 0.975) * std::sqrt(variance_of(values) / count);
  result.interval = {std::max(result.mean - margin, 0.0), std::min(result.mean + margin, highest)};
  return result;
}

MeanOverWindows perplexity_of(const std::vector<double>& losses) {
  MeanOverWindows result = summarize(losses);
  result.mean = std::exp(result.mean);
  if (result.interval)
    result.interval = {std::exp(result.interval->first), std::exp(result.interval->second)};
  return result;
}

/// Runs windows of one length through a session, a stretch at a time, and keeps each window's means.
class Scorer {
 public:
  Scorer(Session& session, std::span<const TextWindow> windows, Progress progress)
      : session_(session),
        windows_(windows),
        progress_(std::move(progress)),
        length_(static_cast<int>(windows[0].size())) {}

  /// Feeds `count` tokens from `position`. `reference` is empty, or the float model's logits for them.
  void advance(std::size_t window, int position, int count, Rows reference) {
    if (position == 0) session_.rewind();
    const std::span<const Token> tokens = windows_[window];
    const int end = std::min(position + count, length_ - 1);  // Nothing follows the last token.
    const int first = std::max(position, length_ / 2);
    if (end <= position) return;
    const Rows logits = session_.feed(tokens.subspan(position, end - position), std::max(end - first, 0));

    const double share = 1.0 / scored_per_window();
    for (int at = first; at < end; ++at) {
      const std::span<const float> ours = logits[at - first];
      loss_[window] += share * loss_of(ours, tokens[at + 1]);
      if (reference.count == 0) continue;
      const std::span<const float> theirs = reference[at - position];
      reference_loss_[window] += share * loss_of(theirs, tokens[at + 1]);
      kl_[window] += share * kl_divergence(theirs, ours);
      if (most_likely(theirs) != most_likely(ours)) top1_[window] -= share;
    }
    const double done = static_cast<double>(window) + static_cast<double>(end) / (length_ - 1);
    if (progress_) progress_("scoring", done / static_cast<double>(windows_.size()));
  }

  TextScores scores() const {
    return {scored_per_window() * static_cast<int>(windows_.size()), perplexity_of(loss_),
            perplexity_of(reference_loss_), summarize(kl_), summarize(top1_, 1)};
  }

 private:
  int scored_per_window() const { return length_ - 1 - length_ / 2; }

  Session& session_;
  std::span<const TextWindow> windows_;
  Progress progress_;
  int length_;
  std::vector<double> loss_ = std::vector<double>(windows_.size());
  std::vector<double> reference_loss_ = loss_;
  std::vector<double> kl_ = loss_;
  std::vector<double> top1_ = std::vector<double>(windows_.size(), 1);
};

}  // namespace

double loss_of(std::span<const float> logits, Token next) { return log_normalizer(logits) - logits[next]; }

std::vector<TextWindow> cut_windows(std::span<const Token> tokens, std::optional<Token> bos, int length,
                                    int limit) {
  const std::size_t stride = std::min<std::size_t>(length - (bos ? 1 : 0), tokens.size());
  std::vector<TextWindow> windows;
  for (; !tokens.empty() && tokens.size() >= stride && std::ssize(windows) < limit;
       tokens = tokens.subspan(stride)) {
    TextWindow& window = windows.emplace_back(tokens.begin(), tokens.begin() + stride);
    if (bos) window.insert(window.begin(), *bos);
  }
  return windows;
}

TextScores score_windows(Session& session, std::span<const TextWindow> windows, const FloatModel* reference,
                         const Progress& progress) {
  Scorer scorer(session, windows, progress);
  const int length = static_cast<int>(windows[0].size());
  if (reference == nullptr) {
    for (std::size_t window = 0; window < windows.size(); ++window) {
      for (int at = 0; at < length; at += rows_per_call) scorer.advance(window, at, rows_per_call, {});
    }
    return scorer.scores();
  }
  const std::size_t batch = std::max(reference_batch_tokens / length, 1);
  for (std::size_t first = 0; first < windows.size(); first += batch) {
    const auto compare = [&](int sequence, int position, Rows logits) {
      scorer.advance(first + sequence, position, logits.count, logits);
    };
    reference->run(windows.subspan(first, std::min(batch, windows.size() - first)),
                   {.chunk = rows_per_call, .threads = session.threads(), .logits = compare});
  }
  return scorer.scores();
}

}  // namespace assay
