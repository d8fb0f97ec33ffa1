#include "assay/harness/bisect/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "assay/runtime/error.h"

namespace assay {
namespace {

// How often an answer is taken to be wrong.
constexpr double doubt = 0.02;

// Verifying costs as much as a probe and settles the matter, so it is tried well short of certainty.
constexpr double likely = 0.7;

}  // namespace

CulpritSearch::CulpritSearch(std::vector<std::vector<int>> parents)
    : parents_(std::move(parents)), chance_(size(), 1.0 / size()), skipped_(size()) {
  if (size() > max_commits) {
    throw InputError("{} commits lie between the two ends and the limit is {}; choose a later good commit",
                     size(), max_commits);
  }
  for (int commit = 0; commit < size(); ++commit) {
    std::vector<bool> ancestors(size());
    ancestors[commit] = true;
    for (const int parent : parents_[commit]) {
      for (int other = 0; other <= parent; ++other) {
        if (contains_[parent][other]) ancestors[other] = true;
      }
    }
    contains_.push_back(std::move(ancestors));
  }
}

CulpritSearch::Suspect CulpritSearch::around(int commit) const {
  std::set<int> seen;
  for (std::vector<int> open = parents_[commit]; !open.empty();) {
    const int next = open.back();
    open.pop_back();
    if (!skipped_[next] || !seen.insert(next).second) continue;
    open.insert(open.end(), parents_[next].begin(), parents_[next].end());
  }
  return {commit, {seen.begin(), seen.end()}};
}

double CulpritSearch::chance_of(const Suspect& suspect) const {
  double chance = chance_[suspect.commit];
  for (const int commit : suspect.untestable) chance += chance_[commit];
  return chance;
}

std::optional<CulpritSearch::Suspect> CulpritSearch::suspect() const {
  for (int commit = 0; commit < size(); ++commit) {
    if (skipped_[commit]) continue;
    if (Suspect candidate = around(commit); chance_of(candidate) >= likely) return candidate;
  }
  return std::nullopt;
}

std::optional<int> CulpritSearch::next_probe() const {
  std::optional<int> best;
  double best_distance = 1;
  for (int commit = 0; commit + 1 < size(); ++commit) {
    if (skipped_[commit]) continue;
    double bad = 0;
    for (int other = 0; other <= commit; ++other) bad += contains_[commit][other] ? chance_[other] : 0;
    if (const double distance = std::abs(bad - 0.5); distance < best_distance) {
      best = commit;
      best_distance = distance;
    }
  }
  return best;
}

void CulpritSearch::record(int commit, bool bad) {
  for (int culprit = 0; culprit < size(); ++culprit) {
    chance_[culprit] *= contains_[commit][culprit] == bad ? 1 - doubt : doubt;
  }
  normalize();
}

void CulpritSearch::skip(int commit) { skipped_[commit] = true; }

void CulpritSearch::acquit(const Suspect& suspect) {
  chance_[suspect.commit] *= doubt;
  for (const int commit : suspect.untestable) chance_[commit] *= doubt;
  normalize();
}

void CulpritSearch::normalize() {
  const double total = std::accumulate(chance_.begin(), chance_.end(), 0.0);
  for (double& chance : chance_) chance /= total;
}

}  // namespace assay
