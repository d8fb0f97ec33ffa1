#include "assay/harness/run/scoring.h"

#include <algorithm>
#include <cmath>

#include "assay/results/statistics/summary.h"

namespace assay {
namespace {

/// A smaller remainder is the rounding error of fp32 logits, and its logarithm would be noise.
constexpr double least_remainder = 1e-7;

constexpr std::ptrdiff_t sketched_tokens = 32;

/// The first element of each row is the text's next token, and the others are the reference's likeliest.
double divergence(const std::vector<double>& reference, const std::vector<double>& scored) {
  double sum = 0;
  double reference_rest = 1;
  double scored_rest = 1;
  for (std::size_t i = 1; i < reference.size(); ++i) {
    const double probability = std::exp(reference[i]);
    sum += probability * (reference[i] - scored[i]);
    reference_rest -= probability;
    scored_rest -= std::exp(scored[i]);
  }
  reference_rest = std::max(reference_rest, least_remainder);
  sum += reference_rest * std::log(reference_rest / std::max(scored_rest, least_remainder));
  return sum < 0 ? 0 : sum;
}

}  // namespace

bool answers(const Reply& reply, const std::vector<std::vector<Token>>& ids) {
  const auto same_size = [](const auto& a, const auto& b) { return !a.empty() && a.size() == b.size(); };
  return reply.best.size() == ids.size() && std::ranges::equal(reply.log_probabilities, ids, same_size);
}

std::vector<Measurement> score_windows(const Inputs& inputs, const Reply& reference, const Reply& scored) {
  std::vector<double> surprise;
  Measurement perplexity{metric_named("perplexity")};
  Measurement kl{metric_named("kl")};
  Measurement top1{metric_named("top1")};
  std::size_t position = 0;
  for (const std::vector<Token>& window : inputs.windows) {
    std::vector<double> surprises;
    std::vector<double> divergences;
    std::vector<double> agreements;
    for (std::size_t next = 1; next < window.size(); ++next, ++position) {
      surprises.push_back(-scored.log_probabilities[position][0]);
      divergences.push_back(
          divergence(reference.log_probabilities[position], scored.log_probabilities[position]));
      agreements.push_back(scored.best[position] == reference.best[position] ? 1 : 0);
    }
    surprise.push_back(mean_of(surprises));
    perplexity.samples.push_back(std::exp(surprise.back()));
    kl.samples.push_back(mean_of(divergences));
    top1.samples.push_back(mean_of(agreements));
  }
  // Windows are equally long, so the mean of their means is the mean over positions.
  perplexity.value = std::exp(mean_of(surprise));
  kl.value = mean_of(kl.samples);
  top1.value = mean_of(top1.samples);
  if (inputs.random_text) return {kl, top1};
  return {perplexity, kl, top1};
}

Request sketch_request(const Inputs& inputs) {
  const std::vector<Token>& window = inputs.windows.front();
  const std::vector<Token> tokens(window.begin(),
                                  window.begin() + std::min(sketched_tokens, std::ssize(window)));
  return {.request = "measure", .what = "sketch", .windows = {tokens}};
}

std::vector<std::pair<std::string, double>> block_errors(const std::vector<Sketch>& reference,
                                                         const std::vector<Sketch>& program) {
  std::vector<std::pair<std::string, double>> errors;
  for (const Sketch& expected : reference) {
    const auto actual = std::ranges::find(program, expected.name, &Sketch::name);
    if (actual == program.end() || actual->values.size() != expected.values.size()) continue;
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < expected.values.size(); ++i) {
      difference += std::pow(actual->values[i] - expected.values[i], 2);
      size += std::pow(expected.values[i], 2);
    }
    if (size > 0) errors.emplace_back(expected.name, std::sqrt(difference / size));
  }
  return errors;
}

}  // namespace assay
