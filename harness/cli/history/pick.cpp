#include "assay/results/history/pick.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>

#include "assay/harness/cli/history/pick.h"
#include "assay/harness/cli/matrix/reproduction.h"
#include "assay/harness/matrix/name_filter.h"
#include "assay/harness/run/provenance.h"
#include "assay/results/json.h"
#include "assay/results/quantity.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct LimitFlag {
  const char* flag;
  const char* metric;
  const char* unit;
  const char* help;
  std::string given;
};

struct PickFlags {
  std::string device;
  std::string filter;
  std::string best = PickQuestion{}.best;
  std::vector<LimitFlag> limits{
      {"--max-memory", total_memory_metric, "B",
       "The most memory, a GPU's or NPU's included, such as 1.5GiB"},
      {"--max-kl", "kl", "nats", "The largest KL divergence from the float model"},
      {"--max-perplexity", "perplexity", "", "The largest perplexity"},
      {"--max-ttft", "ttft_ms", "ms", "The longest time to the first token, loading included, such as 800ms"},
      {"--max-size", "file_bytes", "B", "The largest file"}};
  std::string database = "assay.db";
  bool json = false;
};

PickQuestion question_of(const PickFlags& flags) {
  PickQuestion question{.best =
                            flags.best == total_memory_metric ? flags.best : metric_named(flags.best).name};
  for (const LimitFlag& limit : flags.limits) {
    try {
      if (!limit.given.empty())
        question.limits.push_back({limit.metric, parse_quantity(limit.given, limit.unit)});
    } catch (const std::invalid_argument& error) {
      throw InputError("{}: {}", limit.flag, error.what());
    }
  }
  return question;
}

History recipes_measured(const PickFlags& flags) {
  History history = load_history(Store(flags.database, Store::Open::existing),
                                 {.device = stored_name(flags.device), .cell = name_filter(flags.filter)});
  std::erase_if(history.cells, [](const CellHistory& cell) {
    return export_command_for({.settings = cell.settings}).empty();
  });
  return history;
}

std::vector<std::string> misses_of(const Pick& pick) {
  std::vector<std::string> misses;
  for (const auto& [metric, worst] : pick.missed) {
    const Measurement& measured = *pick.cell.find(metric);
    misses.push_back(fmt::format("{} is {}, past {}", metric,
                                 format_value(measured.value, measured.metric.unit),
                                 format_value(worst, measured.metric.unit)));
  }
  return misses;
}

Json as_json(const Pick& pick) {
  Json metrics = Json::object();
  for (const Measurement& each : pick.cell.measurements) metrics[each.metric.name] = each.value;
  return {{"device", pick.cell.conditions.device},
          {"cell", pick.cell.name},
          {"fits", pick.missed.empty()},
          {"missed", misses_of(pick)},
          {"candidates", pick.candidates},
          {"within_limits", pick.within_limits},
          {"settings", pick.cell.settings},
          {"metrics", metrics},
          {"export", pick.missed.empty() ? Json(export_command_for(pick.cell)) : Json()}};
}

/// What tells one answer from the next, when a model was measured in several ways.
std::string contest_text(const CellRecord& cell) {
  std::string text = printable(cell.conditions.device);
  for (const char* key : {"prompt", "generate", "depth"}) {
    if (cell.settings.contains(key)) text += fmt::format(", {} {}", key, printable(cell.settings.at(key)));
  }
  return text;
}

void print_pick(const Pick& pick, const PickFlags& flags) {
  const CellRecord& cell = pick.cell;
  if (!pick.missed.empty()) {
    fmt::print("None of {} recipes on {} is within the limits. The nearest is\n  {}: {}\n\n", pick.candidates,
               contest_text(cell), printable(cell.name), fmt::join(misses_of(pick), "; "));
    return;
  }
  fmt::print("{} has the best {} on {}; {} of {} recipes are within the limits.\n", printable(cell.name),
             flags.best, contest_text(cell), pick.within_limits, pick.candidates);
  for (const auto& [metric, value, samples] : cell.measurements) {
    const auto is_limit = [&name = metric.name](const LimitFlag& limit) { return limit.metric == name; };
    if (metric.name == flags.best || metric.unit == "tok/s" || std::ranges::any_of(flags.limits, is_limit))
      fmt::print("  {:<19}{}\n", printable(metric.name), format_value(value, metric.unit));
  }
  fmt::print("{}\n\n", printable(export_command_for(cell)));
}

Exit pick(const PickFlags& flags) {
  const PickQuestion question = question_of(flags);
  const std::vector<Pick> picks = pick_recipes(recipes_measured(flags), question);
  if (picks.empty()) {
    throw InputError(
        "{} has no good cell{} with {} and every limited metric; an emulator's speed and memory do not count",
        flags.database, flags.device.empty() ? "" : " on " + flags.device, flags.best);
  }
  Json list = Json::array();
  for (const Pick& each : picks) {
    list.push_back(as_json(each));
    if (!flags.json) print_pick(each, flags);
  }
  if (flags.json) fmt::print("{}\n", json_text(list, 2));
  return std::ranges::any_of(picks, [](const Pick& each) { return each.missed.empty(); }) ? Exit::success
                                                                                          : Exit::regression;
}

}  // namespace

Command pick_command() {
  const auto flags = std::make_shared<PickFlags>();
  std::vector<Option> options{
      {"--device", &flags->device, "Only this device"},
      {"--filter", &flags->filter, "Only cells whose name matches this regular expression"}};
  for (LimitFlag& limit : flags->limits) options.push_back({limit.flag, &limit.given, limit.help});
  options.insert(options.end(),
                 {{"--best", &flags->best, "The metric that decides among those within the limits"},
                  {"--db", &flags->database, "The results database"},
                  {"--json", &flags->json, "Print JSON"}});
  return {"pick", "Give a device's best recipe within limits, and its export command",
          "assay pick --device pixel --max-memory 1.5GiB --max-kl 0.1 --max-ttft 800ms", options,
          [flags] { return pick(*flags); }};
}

}  // namespace assay
