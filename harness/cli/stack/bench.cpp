#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "assay/backends/backends.h"
#include "assay/backends/cpu/limits.h"
#include "assay/harness/cli/progress_display.h"
#include "assay/harness/cli/stack/arguments.h"
#include "assay/harness/cli/stack/benchmark.h"
#include "assay/harness/cli/stack/commands.h"
#include "assay/harness/cli/stack/output.h"
#include "assay/results/statistics/summary.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/memory.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

struct BenchFlags {
  ProgramFlags program;
  BenchPlan plan;
  bool json = false;
};

struct BenchResult {
  Settings recipe;
  int threads = 0;
  double load_seconds = 0;
  BenchTimes times;
  MemoryUse memory;
  EngineReport report;
  std::optional<HardwareLimits> limits;  ///< Only of a CPU.
};

void add_least_times(const Graph& graph, const BenchPlan& plan, BenchResult& result) {
  result.times.prefill.least = least_times(graph, *result.limits, plan.depth, plan.prompt);
  result.times.decode.least = least_times(graph, *result.limits, plan.depth + plan.generate / 2, 1);
  for (auto& [operation, seconds] : result.times.decode.least) seconds *= plan.generate;
}

BenchResult measure(const BenchFlags& flags) {
  const BenchPlan& plan = flags.plan;
  require_between("-p", plan.prompt, 0);
  require_between("-n", plan.generate, 0);
  require_between("-d", plan.depth, 0);
  require_between("-r", plan.repeats, 1);
  if (plan.prompt + plan.generate == 0) throw InputError("-p and -n are both 0, so there is nothing to time");

  const Stopwatch loading;
  Session session = flags.program.open();
  BenchResult result{.load_seconds = loading.seconds()};
  require_context(session, plan.depth + plan.prompt, fmt::format("-d {} -p {}", plan.depth, plan.prompt));
  require_context(session, plan.depth + plan.generate, fmt::format("-d {} -n {}", plan.depth, plan.generate));
  ProgressDisplay progress;
  result.times = run_benchmark(session, plan, progress.callback());
  result.memory = memory_use();
  result.recipe = session.program().recipe().settings();
  result.threads = session.threads();
  result.report = session.engine().report();
  const Backend& backend = find_backend(session.program().recipe().backend);
  if (plan.profile && backend.unavailable == nullptr) {
    result.limits = measure_limits(session.threads());
    add_least_times(session.program().graph(), plan, result);
  }
  return result;
}

void add_phase(Json& json, const std::string& name, const PhaseTimes& phase) {
  json[name + "_tok_s"] = phase.rates.empty() ? Json() : Json(mean_of(phase.rates));
  json[name + "_tok_s_stddev"] = phase.rates.size() < 2 ? Json() : Json(std::sqrt(variance_of(phase.rates)));
  json[name + "_tok_s_samples"] = phase.rates;
  for (const auto& [operation, seconds] : phase.profile) {
    json["profile_ms"][name][operation] = 1000 * seconds;
    if (phase.least.contains(operation))
      json["share_of_limit"][name][operation] = phase.least.at(operation) / seconds;
  }
}

Json as_json(const BenchPlan& plan, const BenchResult& result) {
  Json json{{"recipe", result.recipe},
            {"threads", result.threads},
            {"prompt_tokens", plan.prompt},
            {"generated_tokens", plan.generate},
            {"depth", plan.depth},
            {"load_ms", 1000 * result.load_seconds},
            {"warmup_ms", 1000 * result.times.warmup_seconds},
            {"peak_rss_bytes", result.memory.peak},
            {"anonymous_bytes", result.memory.anonymous},
            {"file_backed_bytes", result.memory.file_backed}};
  if (!result.report.gpu.empty()) json.update({{"gpu", result.report.gpu}, {"driver", result.report.driver}});
  if (!result.report.emulator.empty()) json["emulator"] = result.report.emulator;
  for (const auto& [metric, value] : result.report.metrics) json[metric] = value;
  add_phase(json, "prefill", result.times.prefill);
  add_phase(json, "decode", result.times.decode);
  return json;
}

void print_phase(std::string_view name, int tokens, int depth, const std::vector<double>& rates) {
  if (rates.empty()) return;
  const std::string spread = rates.size() < 2 ? "" : fmt::format(" ± {:.1f}", std::sqrt(variance_of(rates)));
  print_field(name, fmt::format("{:.1f}{} tok/s ({} tokens at depth {}, mean of {})", mean_of(rates), spread,
                                tokens, depth, rates.size()));
}

void print_profile(const std::string& name, const PhaseTimes& phase) {
  if (phase.profile.empty()) return;
  std::vector<std::pair<double, std::string>> slowest_first;
  double total = 0;
  for (const auto& [operation, seconds] : phase.profile) {
    slowest_first.emplace_back(seconds, operation);
    total += seconds;
  }
  std::ranges::sort(slowest_first, std::greater<>());
  Table table({{name}, {"Time", Align::right}, {"Share", Align::right}, {"Of the limit", Align::right}});
  for (const auto& [seconds, operation] : slowest_first) {
    table.add(
        {operation, format_value(1000 * seconds, "ms"), format_value(seconds / total, "ratio"),
         phase.least.contains(operation) ? format_value(phase.least.at(operation) / seconds, "ratio") : ""});
  }
  fmt::print("\n{}", table.text());
}

void print_result(const BenchPlan& plan, const BenchResult& result) {
  print_field("Recipe", format_settings(result.recipe));
  print_field("Threads", std::to_string(result.threads));
  if (!result.report.gpu.empty()) print_field("GPU", result.report.gpu + ", driver " + result.report.driver);
  if (!result.report.emulator.empty()) {
    print_field("Emulated",
                fmt::format("by {}, so these are not the target's speeds", result.report.emulator));
  }
  print_field("Load", format_value(1000 * result.load_seconds, "ms"));
  print_field("Warm-up", format_value(1000 * result.times.warmup_seconds, "ms"));
  print_phase("Prefill", plan.prompt, plan.depth, result.times.prefill.rates);
  print_phase("Decode", plan.generate, plan.depth, result.times.decode.rates);
  print_field("Peak memory", format_bytes(result.memory.peak) + " (the kernel's high-water mark)");
  print_field("Anonymous", format_bytes(result.memory.anonymous) + " (resident at the end)");
  print_field("File-backed", format_bytes(result.memory.file_backed) + " (resident at the end)");
  if (const auto device = result.report.metrics.find("device_peak_bytes");
      device != result.report.metrics.end()) {
    print_field("On device", format_value(device->second, "B") + " (the most allocated at once)");
  }
  if (result.limits) print_field("Limits", describe(*result.limits));
  print_profile("Prefill", result.times.prefill);
  print_profile("Decode", result.times.decode);
}

Exit run(const BenchFlags& flags) {
  const BenchResult result = measure(flags);
  if (flags.json) {
    print_json(as_json(flags.plan, result));
  } else {
    print_result(flags.plan, result);
  }
  return Exit::success;
}

}  // namespace

Command bench_command() {
  const auto flags = std::make_shared<BenchFlags>();
  return {"bench",
          "Time a program's prefill and decode, as llama-bench does",
          "assay bench --model_path model.assay -p 512 -n 128 -t 2",
          {flags->program.path_option(),
           {"-p,--n_prompt", &flags->plan.prompt, "Tokens to prefill; 0 skips that"},
           {"-n,--n_gen", &flags->plan.generate, "Tokens to decode; 0 skips that"},
           {"-d,--n_depth,--depth", &flags->plan.depth, "Tokens already in the context"},
           {"-r,--repetitions", &flags->plan.repeats, "Timed passes, after one to warm up"},
           flags->program.threads_option(),
           {"--profile", &flags->plan.profile,
            "Also show each operation's time, and how near the hardware's limit it runs"},
           json_option(flags->json)},
          [flags] { return run(*flags); }};
}

}  // namespace assay
