#include "assay/harness/bisect/bisect.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "assay/harness/experiment/explain.h"
#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/run/provenance.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace {

// What a stored probe's outcome may be, besides an Answer.
constexpr std::string_view restarted = "restart";
constexpr std::string_view ends_compared = "ends";
constexpr std::string_view verified = "verified";
constexpr std::string_view acquitted = "acquitted";

// Suspects that keep being acquitted mean that no one commit did it.
constexpr int max_acquittals = 4;

void record(CulpritSearch& search, int commit, std::string_view answer) {
  if (answer == to_string(Answer::skip)) {
    search.skip(commit);
  } else {
    search.record(commit, answer == to_string(Answer::bad));
  }
}

[[noreturn]] void refuse_ends(const Comparison& ends, const BisectOptions& options) {
  for (const CellRecord& record : ends.records[base_side]) {
    if (is_failure(record.status)) {
      throw InputError("the good commit {} is not good: {} is {}; try an earlier one", options.good.label(),
                       printable(record.name), printable(describe_ending(record)));
    }
  }
  const auto undecided = std::ranges::find_if(ends.findings, &Finding::is_undecided);
  if (undecided != ends.findings.end()) {
    throw std::runtime_error("cannot tell whether the bad commit is worse than the good one: " +
                             undecided->describe());
  }
  throw InputError(
      "{} is no worse than {}{}: {}", options.bad.label(), options.good.label(),
      options.metric.empty() ? "" : " in " + options.metric,
      join_reasons({"the good commit is already bad, or the bad one is not", join_reasons(ends.notes)}));
}

}  // namespace

Bisection::Bisection(Lab& lab, const BisectOptions& options)
    : lab_(lab),
      options_(options),
      commits_(lab.repository().between(options.good, options.bad)),
      key_(hash_of(fmt::format("{} {} {} {} {} {} {}", options.good.id, options.bad.id, options.metric,
                               options.question.floor, lab.project().fingerprint(),
                               stored_name(lab.device().name), fmt::join(options.question.cells, "\n")))) {
  for (const Commit& commit : commits_) index_.emplace(commit.id, index_.size());
  if (options.restart) log(options.bad, restarted);
  probes_.clear();
  for (const ProbeRecord& stored : probes(lab.store(), key_)) {
    probes_.push_back(stored);
    if (stored.outcome == restarted) probes_.clear();
  }
  if (!probes_.empty())
    fmt::print(stderr, "Going on from {} stored probes; --restart sets them aside\n", probes_.size());
  target_.emplace(probes_.empty() ? compare_ends() : decode_findings(probes_.front().detail).at(0));
  fmt::print(stderr, "Bisecting {} commits, since {}\n", commits_.size(), target_->finding().describe());
}

void Bisection::log(const Commit& commit, std::string_view outcome, const std::string& run_id,
                    const std::string& detail) {
  probes_.push_back({key_, commit.id, std::string(outcome), run_id, detail});
  add_probe(lab_.store(), probes_.back());
  if (outcome != ends_compared && outcome != restarted)
    fmt::print(stderr, "{:>9}  {}\n", outcome, commit.label());
}

Finding Bisection::compare_ends() {
  Question question = options_.question;
  question.metrics = Target::metrics_for(options_.metric);
  question.stop_at_regression = true;
  question.explain = false;
  try {
    const Lab::Result ends = lab_.compare(options_.good, options_.bad, question, RunKind::bisect);
    std::vector<Finding> worse;
    std::ranges::copy_if(ends.findings, std::back_inserter(worse), [&](const Finding& finding) {
      return finding.verdict() == Verdict::worse &&
             (!finding.advisory || question.asks_by_name(finding.metric));
    });
    if (worse.empty()) refuse_ends(ends, options_);
    // A failure elsewhere must not distract from the metric that the user named.
    const auto unasked = [&](const Finding& finding) { return !question.asks_about(finding.metric); };
    if (!std::ranges::all_of(worse, unasked)) std::erase_if(worse, unasked);

    Finding chosen = Target::choose(std::ranges::min(worse, traced_before), ends);
    log(options_.bad, ends_compared, ends.run_id, encode_findings({chosen}));
    return chosen;
  } catch (const BuildFailure& failure) {
    throw InputError("both ends must build, but {}", failure.what());
  }
}

Answer Bisection::probe(const Commit& commit) {
  try {
    const Lab::Result probed =
        lab_.compare(options_.good, commit, target_->probe(options_.question), RunKind::bisect);
    if (options_.question.deadline.passed())
      throw std::runtime_error("time ran out; run the bisection again to go on");
    const Answer answer = target_->answer(probed);
    log(commit, to_string(answer), probed.run_id);
    return answer;
  } catch (const BuildFailure& failure) {
    if (failure.commit != commit.id) throw;
    log(commit, to_string(Answer::skip));
    return Answer::skip;
  }
}

/// The nearest commits before the suspect that may be testable.
std::vector<Commit> Bisection::commits_before(const CulpritSearch::Suspect& suspect) const {
  std::vector<int> group = suspect.untestable;
  group.insert(group.begin(), suspect.commit);
  std::vector<Commit> before;
  for (const int member : group) {
    for (const std::string& id : commits_[member].parents) {
      const bool in_group = index_.contains(id) && std::ranges::count(group, index_.at(id)) > 0;
      if (!in_group && std::ranges::count(before, id, &Commit::id) == 0)
        before.push_back(lab_.repository().resolve(id));
    }
  }
  if (before.empty()) before.push_back(options_.good);
  return before;
}

void Bisection::convict(const CulpritSearch::Suspect& suspect, const std::string& evidence,
                        BisectResult& result) const {
  for (const int commit : suspect.untestable) result.culprits.push_back(commits_[commit]);
  result.culprits.push_back(commits_[suspect.commit]);
  result.parent = commits_before(suspect).front();
  result.evidence = decode_findings(evidence).at(0);
}

Bisection::Trial Bisection::try_against(const Commit& parent, const Commit& commit) {
  Trial trial;
  try {
    const Lab::Result compared =
        lab_.compare(parent, commit, target_->verification(options_.question), RunKind::bisect);
    trial = {.run_id = compared.run_id, .evidence = target_->evidence(compared)};
    if (const auto side = target_->untestable(compared))
      trial.untestable = (*side == base_side ? parent : commit).id;
  } catch (const BuildFailure& failure) {
    trial.untestable = failure.commit;
  }
  // A parent from before the range cannot be stepped round, but it is as good as the good end.
  if (trial.untestable == parent.id && !index_.contains(parent.id) && parent.id != options_.good.id) {
    return try_against(options_.good, commit);
  }
  return trial;
}

/// A merge is the culprit only if it is worse than every one of its parents.
void Bisection::verify(CulpritSearch& search, const CulpritSearch::Suspect& suspect, BisectResult& result) {
  const Commit& commit = commits_[suspect.commit];
  std::vector<Trial> trials;
  for (const Commit& parent : commits_before(suspect)) {
    const Trial& trial = trials.emplace_back(try_against(parent, commit));
    if (trial.evidence) continue;
    if (options_.question.deadline.passed()) return;
    if (const auto broken = index_.find(trial.untestable); broken != index_.end()) {
      search.skip(broken->second);
      return log(commits_[broken->second], to_string(Answer::skip), trial.run_id);
    }
    search.acquit(suspect);
    return log(commit, acquitted, trial.run_id);
  }
  log(commit, verified, trials.front().run_id, encode_findings({*trials.front().evidence}));
  convict(suspect, probes_.back().detail, result);
}

void Bisection::replay(CulpritSearch& search, BisectResult& result) const {
  for (const ProbeRecord& stored : probes_) {
    if (stored.outcome == ends_compared || !index_.contains(stored.commit)) continue;
    const int commit = index_.at(stored.commit);
    if (stored.outcome == verified) return convict(search.around(commit), stored.detail, result);
    if (stored.outcome == acquitted) {
      search.acquit(search.around(commit));
    } else {
      record(search, commit, stored.outcome);
    }
  }
}

BisectResult Bisection::run() {
  std::vector<std::vector<int>> parents(commits_.size());
  for (const auto& [id, commit] : index_) {
    for (const std::string& parent : commits_[commit].parents) {
      if (index_.contains(parent)) parents[commit].push_back(index_.at(parent));
    }
  }
  CulpritSearch search(parents);
  BisectResult result{.regression = target_->finding()};
  replay(search, result);

  const std::size_t earlier = probes_.size();
  const auto count = [&](std::string_view outcome) {
    return std::ranges::count(std::span(probes_).subspan(earlier), outcome, &ProbeRecord::outcome);
  };
  const auto max_answers = static_cast<std::ptrdiff_t>(10 + 4 * std::bit_width(commits_.size()));
  while (result.culprits.empty() && result.failure.empty()) {
    const std::optional<CulpritSearch::Suspect> suspect = search.suspect();
    const std::optional<int> next = search.next_probe();
    if (options_.question.deadline.passed()) {
      result.failure = "time ran out; run the bisection again to go on";
    } else if (count(acquitted) >= max_acquittals || count("good") + count("bad") >= max_answers ||
               (!suspect && !next)) {
      result.failure =
          "no one commit is surely worse than its parent: the change is gradual, or the machine too noisy";
    } else if (suspect) {
      verify(search, *suspect, result);
    } else {
      record(search, *next, to_string(probe(commits_[*next])));
    }
  }
  result.probes = probes_;
  return result;
}

std::string bisect_text(const BisectResult& result) {
  std::string text = fmt::format("Between the ends, {}\n", result.regression.describe());
  if (result.culprits.empty()) return text + "No culprit: " + result.failure + "\n";
  text += result.culprits.size() == 1
              ? "The first bad commit is\n"
              : "The first bad commit is one of these, of which only the last can be tested:\n";
  for (const Commit& commit : result.culprits) {
    text += fmt::format("  {} {} ({})\n", commit.id, printable(commit.subject), printable(commit.author));
  }
  return text + fmt::format("Against {}, {}\n", result.parent->label(), result.evidence->describe());
}

}  // namespace assay
