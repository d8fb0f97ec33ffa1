#include "assay/harness/gate/gate.h"

#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/verdict/commands.h"
#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/gate/gate_report.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/json.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct GateFlags : LabFlags {
  std::string base;
  std::string head;
  std::vector<std::string> metrics;
  std::string junit;
};

Json as_json(const GateResult& result) {
  return {{"verdict", to_string(result.comparison.verdict())},
          {"matrix", result.matrix},
          {"base", result.base},
          {"head", result.head},
          {"run", result.run_id},
          {"seconds", result.seconds},
          {"findings", result.comparison.findings},
          {"notes", result.comparison.notes}};
}

Exit gate(const GateFlags& flags) {
  const InterruptScope interrupts;
  GateOptions options{flags.base, flags.head, flags.question(), {flags.database, flags.junit}};
  options.question.metrics = flags.metrics;
  // Opened first, so that a path which cannot be written costs no measuring.
  std::optional<OutputFile> junit;
  if (!flags.junit.empty()) junit.emplace(flags.junit);
  Lab lab(flags.project_options(), flags.database);
  lab.project().check_metrics(flags.metrics);
  protect_inputs(flags.junit, {flags.database, flags.project.matrix});

  const GateResult result = run_gate(lab, options);
  fmt::print("{}", flags.json ? json_text(as_json(result), 2) + "\n" : gate_text(result));
  if (junit) {
    const std::string xml = gate_junit(result);
    junit->write(0, std::as_bytes(std::span(xml)));
    junit->commit();
  }
  append_step_summary(gate_markdown(result));
  return exit_for(result.comparison.verdict());
}

struct AcceptFlags {
  Allowance allowance;
  std::string up_to;
  std::string repo = ".";
  std::string database = "assay.db";
  bool json = false;
};

/// When no gate has measured the change.
constexpr double default_bound = 0.1;

double choose_bound(const AcceptFlags& flags) {
  if (flags.allowance.metric == status_metric.name) return 0;
  if (!flags.up_to.empty()) return parse_percent("--up-to", flags.up_to);
  if (std::filesystem::exists(flags.database)) {
    const Store store(flags.database, Store::Open::existing);
    if (const auto bound = measured_bound(store, flags.allowance.filter, flags.allowance.metric))
      return *bound;
  }
  fmt::print(stderr,
             "note: the last gate in {} found no such change, so the bound is a default; --up-to sets it\n",
             flags.database);
  return default_bound;
}

Exit accept(const AcceptFlags& flags) {
  const std::filesystem::path file = Repository(flags.repo).root() / allowances_file;
  Allowance allowance = flags.allowance;
  if (!is_known_metric(allowance.metric)) {
    fmt::print(stderr,
               "note: {} is not one of Assay's own metrics, so it must be one that your worker reports\n",
               allowance.metric);
  }
  allowance.up_to = choose_bound(flags);
  allowance.added = iso_time(unix_now());
  add_allowance(file, allowance);
  if (flags.json) {
    fmt::print("{}\n", json_text(Json{{"file", file.string()}, {"up_to_percent", 100 * allowance.up_to}}, 2));
  } else {
    const std::string bound =
        allowance.up_to > 0 ? fmt::format(" by up to {:g}%", 100 * allowance.up_to) : "";
    fmt::print("Allowed {} to get worse{}. Commit {} with the change.\n", allowance.metric, bound,
               file.string());
  }
  return Exit::success;
}

}  // namespace

Command gate_command() {
  const auto flags = std::make_shared<GateFlags>();
  return {"gate", "Pass or fail a change, against its merge base",
          "assay gate smoke --base origin/main --budget 10m",
          flags->options("--budget",
                         {{"--base", &flags->base, "The branch or commit that the change is for", true},
                          {"--head", &flags->head, "The commit to judge, in place of the working tree"},
                          {"--metric", &flags->metrics,
                           "Judge only this metric, or accuracy, latency, memory or size; may be repeated"},
                          {"--junit", &flags->junit, "Write JUnit XML to this file"}}),
          [flags] { return gate(*flags); }};
}

Command accept_command() {
  const auto flags = std::make_shared<AcceptFlags>();
  return {
      "accept",
      "Allow one intended change to pass the gate",
      "assay accept --filter 8da4w --metric kl --up-to 10% --reason 'A faster rounding'",
      {{"--filter", &flags->allowance.filter, "The cells whose name this regular expression is found in",
        true},
       {"--metric", &flags->allowance.metric, "A metric; or accuracy, latency, memory, size or status", true},
       {"--reason", &flags->allowance.reason, "Why the change is worth it", true},
       {"--up-to", &flags->up_to,
        "How much worse it may get; by default, a little more than the last gate measured"},
       {"--repo", &flags->repo, "A folder in the git checkout"},
       {"--db", &flags->database, "The results database"},
       {"--json", &flags->json, "Print JSON"}},
      [flags] { return accept(*flags); }};
}

}  // namespace assay
