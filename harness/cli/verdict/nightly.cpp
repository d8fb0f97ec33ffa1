#include "assay/harness/nightly/nightly.h"

#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/verdict/commands.h"
#include "assay/harness/experiment/finding_json.h"
#include "assay/harness/gate/gate_report.h"
#include "assay/harness/matrix/name_filter.h"
#include "assay/harness/nightly/nightly_report.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/json.h"
#include "assay/results/report/report.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct NightlyFlags : LabFlags {
  NightlyOptions nightly;
  std::string report;
};

Json as_json(const NightlyResult& result) {
  return {{"verdict", to_string(result.verdict())},
          {"matrix", result.matrix},
          {"head", result.head},
          {"run", result.run_id},
          {"alerts", result.alerts},
          {"unfinished", result.unfinished},
          {"notes", result.notes}};
}

Exit nightly(const NightlyFlags& flags) {
  const InterruptScope interrupts;
  NightlyOptions options = flags.nightly;
  options.question = flags.question();
  Lab lab(flags.project_options(), flags.database);
  protect_inputs(flags.report, {flags.database, flags.project.matrix});
  fmt::print(stderr, "Measuring {} as committed\n", lab.repository().resolve(options.head).label());
  const NightlyResult result = run_nightly(lab, options);
  fmt::print("{}", flags.json ? json_text(as_json(result), 2) + "\n" : nightly_text(result));
  append_step_summary(nightly_markdown(result));
  if (!flags.report.empty()) write_file(flags.report, report_html(lab.store(), {.matrix = result.matrix}));
  return exit_for(result.verdict());
}

struct AlertsFlags {
  std::string matrix;
  std::string filter;
  std::string metric;
  std::string mute_until;
  bool unmute = false;
  bool all = false;
  std::string database = "assay.db";
  bool json = false;
};

Exit show_alerts(const AlertsFlags& flags) {
  Store store(flags.database, Store::Open::existing);
  const NameFilter wanted = name_filter(flags.filter);
  std::vector<TrackedAlert> chosen = tracked_alerts(store, std::filesystem::path(flags.matrix).stem());
  std::erase_if(chosen, [&](const TrackedAlert& alert) {
    return !(alert.is_open() || flags.all) || !wanted(alert.cell) ||
           !(flags.metric.empty() || flags.metric == alert.metric);
  });

  if (flags.unmute || !flags.mute_until.empty()) {
    const UnixTime until = flags.unmute ? 0 : parse_time(flags.mute_until);
    if (!flags.unmute && until <= unix_now())
      throw InputError("--mute-until {} is in the past", flags.mute_until);
    if (chosen.empty()) throw InputError("no open alert in {} matches", flags.database);
    for (TrackedAlert& alert : chosen) {
      alert.muted_until = until;
      save(store, alert);
    }
  }
  fmt::print("{}", flags.json       ? json_text(Json(chosen), 2) + "\n"
                   : chosen.empty() ? "No alerts.\n"
                                    : alerts_text(chosen));
  return Exit::success;
}

struct BaselineFlags {
  std::string matrix;
  MatrixOptions matrix_options;
  std::string pin;
  std::string reason;
  bool renew_reference = false;
  std::string database = "assay.db";
  bool json = false;
};

void renew_references(const BaselineFlags& flags) {
  if (flags.matrix.empty())
    throw InputError("--renew-reference needs the MATRIX whose models and text it is for");
  Instrument instrument({}, ReferenceSource::renewed);
  for (const Cell& cell : load_matrix(flags.matrix, flags.matrix_options).cells) {
    if (!cell.is_scored()) continue;
    const StageReport& report = instrument.reference(cell).report;
    if (!report.ok())
      throw std::runtime_error(fmt::format("the reference for {} failed: {}", cell.name, report.message));
  }
  fmt::print(stderr,
             "Renewed the reference. The history of kl and top1 breaks at the next run; pin that run.\n");
}

RunRecord run_to_pin(const Store& store, const std::string& matrix, const std::string& name) {
  if (name == "latest") {
    const auto runs = store.runs({.kinds = history_kinds, .matrix = matrix, .limit = 1});
    if (!runs.empty()) return runs.front();
  }
  RunRecord run = store.find_run(name);
  if (!matrix.empty() && run.matrix != matrix)
    throw InputError("run {} is of {}, not of {}", short_id(run.id), run.matrix, matrix);
  return run;
}

Exit baseline(const BaselineFlags& flags) {
  if (flags.renew_reference) renew_references(flags);
  const std::string matrix = std::filesystem::path(flags.matrix).stem();
  Table table({{"matrix"}, {"device"}, {"run"}, {"commit"}, {"reference"}, {"pinned"}, {"reason"}});
  Json pins = Json::array();
  if (!flags.pin.empty() || std::filesystem::exists(flags.database)) {
    Store store(flags.database, Store::Open::existing);
    if (!flags.pin.empty()) move_baseline(store, run_to_pin(store, matrix, flags.pin), flags.reason);
    for (const Baseline& pin : baselines(store)) {
      if (!matrix.empty() && pin.matrix != matrix) continue;
      const std::string commit = store.run_with_id(pin.run_id).value_or(RunRecord{}).commit;
      table.add({pin.matrix, pin.device, short_id(pin.run_id), short_id(commit), short_id(pin.reference),
                 format_time(pin.pinned), pin.reason});
      pins.push_back({{"matrix", pin.matrix},
                      {"device", pin.device},
                      {"run", pin.run_id},
                      {"commit", commit},
                      {"reference", pin.reference},
                      {"pinned", iso_time(pin.pinned)},
                      {"reason", pin.reason}});
    }
  }
  const std::string none = "No baseline is pinned. The first `assay nightly` pins one, as does --pin RUN.\n";
  fmt::print("{}", flags.json ? json_text(pins, 2) + "\n" : table.empty() ? none : table.text());
  return Exit::success;
}

}  // namespace

Command nightly_command() {
  const auto flags = std::make_shared<NightlyFlags>();
  return {"nightly", "Run a matrix, compare it with history, confirm, bisect and report",
          "assay nightly nightly --deadline 4h --on-alert 'mail -s \"$ASSAY_ALERT\" team'",
          flags->options("--deadline",
                         {{"--head", &flags->nightly.head, "The commit to measure"},
                          {"--on-alert", &flags->nightly.on_alert,
                           "A shell line to run for each new or fixed cause; it reads the alerts as JSON"},
                          {"--report", &flags->report, "Write the dashboard to this HTML file"},
                          {"--resume", &flags->nightly.resume,
                           "Keep the cells that an interrupted run of this commit finished"}}),
          [flags] { return nightly(*flags); }};
}

Command alerts_command() {
  const auto flags = std::make_shared<AlertsFlags>();
  return {"alerts",
          "List nightly's alerts, or mute them until a date",
          "assay alerts --filter 8da4w --mute-until 2027-03-01",
          {{"MATRIX", &flags->matrix, "Only this matrix's"},
           {"--filter", &flags->filter, "Only those of cells whose name this regular expression is found in"},
           {"--metric", &flags->metric, "Only those of this metric"},
           {"--all", &flags->all, "Include those that are fixed"},
           {"--mute-until", &flags->mute_until,
            "Until this date, they neither fail a nightly nor reach --on-alert"},
           {"--unmute", &flags->unmute, "End their muting"},
           {"--db", &flags->database, "The results database"},
           {"--json", &flags->json, "Print JSON"}},
          [flags] { return show_alerts(*flags); }};
}

Command baseline_command() {
  const auto flags = std::make_shared<BaselineFlags>();
  return {"baseline", "Show or move the pinned baseline and its reference",
          "assay baseline nightly --pin latest --reason 'Release 0.2'",
          with_matrix_options(
              flags->matrix_options,
              {{"MATRIX", &flags->matrix, "Only this matrix's"},
               {"--pin", &flags->pin, "The run to pin: latest, or the start of its id or of its commit"},
               {"--reason", &flags->reason, "Why the pin moves"},
               {"--renew-reference", &flags->renew_reference,
                "Compute the float model's output again, with this build"},
               {"--db", &flags->database, "The results database"},
               {"--json", &flags->json, "Print JSON"}}),
          [flags] { return baseline(*flags); }};
}

}  // namespace assay
