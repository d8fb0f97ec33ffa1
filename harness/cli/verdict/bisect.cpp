#include "assay/harness/bisect/bisect.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/verdict/commands.h"
#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/json.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct BisectFlags : LabFlags {
  std::string good;
  std::string bad;
  std::string metric;
  bool restart = false;
  bool predicate = false;
};

BisectOptions options_for(const Lab& lab, const BisectFlags& flags, const Question& question) {
  if (lab.project().devices().size() > 1)
    throw InputError("a bisection follows one device; choose it, as with --device {}", lab.device().name);
  if (!flags.metric.empty()) lab.project().check_metrics({flags.metric});
  return {lab.repository().resolve(flags.good), lab.repository().resolve(flags.bad), flags.metric, question,
          flags.restart};
}

Json as_json(const BisectResult& result) {
  Json probes = Json::array();
  for (const ProbeRecord& probe : result.probes) {
    probes.push_back({{"commit", probe.commit}, {"outcome", probe.outcome}, {"run", probe.run_id}});
  }
  return {{"culprit", result.culprits.size() == 1 ? Json(result.culprits[0].id) : Json()},
          {"candidates", result.culprits},
          {"failure", result.failure},
          {"regression", result.regression},
          {"evidence", result.evidence ? Json(*result.evidence) : Json()},
          {"probes", probes}};
}

Exit bisect(const BisectFlags& flags) {
  const InterruptScope interrupts;
  const Question question = flags.question();
  Lab lab(flags.project_options(), flags.database);
  const BisectResult result = Bisection(lab, options_for(lab, flags, question)).run();
  fmt::print("{}", flags.json ? json_text(as_json(result), 2) + "\n" : bisect_text(result));
  return result.culprits.size() == 1 ? Exit::success : Exit::inconclusive;
}

/// `git bisect run` reads 125 as "skip", blames the commit for any other status up to 127, and stops at 128.
Exit predicate(const BisectFlags& flags) {
  constexpr Exit skip{125}, abort{128};
  try {
    const InterruptScope interrupts;
    const Question question = flags.question();
    Lab lab(flags.project_options(), flags.database);
    const Commit commit = lab.repository().find("BISECT_HEAD").value_or(lab.repository().resolve("HEAD"));
    const Answer answer = Bisection(lab, options_for(lab, flags, question)).probe(commit);
    return answer == Answer::good ? Exit::success : answer == Answer::bad ? Exit::regression : skip;
  } catch (const std::exception& error) {
    fmt::print(stderr, "assay: {}\n", error.what());
    return abort;
  }
}

}  // namespace

Command bisect_command() {
  const auto flags = std::make_shared<BisectFlags>();
  return {"bisect", "Name the first bad commit",
          "assay bisect smoke --good v0.1 --bad main --metric decode_tok_s",
          flags->options(
              "--budget",
              {{"--good", &flags->good, "A commit from before the regression", true},
               {"--bad", &flags->bad, "A commit that has it", true},
               {"--metric", &flags->metric,
                "A metric; or status, memory, accuracy, latency or size. By default, whichever got worse"},
               {"--restart", &flags->restart, "Set aside the stored probes of the same search"},
               {"--predicate", &flags->predicate,
                "Judge only HEAD, with the exit status that `git bisect run` reads"}}),
          [flags] { return flags->predicate ? predicate(*flags) : bisect(*flags); }};
}

}  // namespace assay
