#include "assay/results/metric.h"

#include <cmath>
#include <vector>

#include "assay/results/enum_names.h"

namespace assay {
namespace {

constexpr EnumNames<Better, 2> better_names{"direction", {"lower", "higher"}};
constexpr EnumNames<Aspect, 6> aspect_names{"aspect",
                                            {"speed", "memory", "size", "accuracy", "agreement", "other"}};

}  // namespace

std::span<const Metric> builtin_metrics() {
  using enum Aspect;
  using enum Better;
  constexpr double kib = 1024;
  // Accuracy's floors let a reordered sum pass, which flips a few roundings and a few close top-1 calls.
  // The absolute floors of time and memory are the size of a scheduler's hiccup and of a few stray pages.
  // clang-format off
  static const std::vector<Metric> metrics{
      // name              unit     better  aspect  deterministic, floor, absolute floor
      {"perplexity",        "",      lower,  accuracy,  true,  0.005, 0,         "Perplexity"},
      {"kl",                "nats",  lower,  agreement, true,  0.05,  1e-4,      "KL divergence"},
      {"top1",              "ratio", higher, agreement, true,  0.01,  0,         "Top-1 agreement"},
      {"prefill_tok_s",     "tok/s", higher, speed,     false, 0.02,  0,         "Prefill"},
      {"decode_tok_s",      "tok/s", higher, speed,     false, 0.02,  0,         "Decode"},
      {"speculative_tok_s", "tok/s", higher, speed,     false, 0.02,  0,         "Speculative decode"},
      {"sustained_tok_s",   "tok/s", higher, speed,     false, 0.02,  0,         "Sustained decode"},
      {"ttft_ms",           "ms",    lower,  speed,     false, 0.02,  0,         "First token"},
      {"load_ms",           "ms",    lower,  speed,     false, 0.05,  2,         "Load time"},
      {"run_peak_bytes",    "B",     lower,  memory,    false, 0.02,  128 * kib, "Run peak"},
      {"run_anon_bytes",    "B",     lower,  memory,    false, 0.02,  128 * kib, "Run peak, anonymous"},
      {"device_peak_bytes", "B",     lower,  memory,    false, 0.02,  128 * kib, "Device memory"},
      {"slowest_shard_ms",  "ms",    lower,  speed,     false, 0.02,  0,         "Slowest shard"},
      {"file_bytes",        "B",     lower,  size,      true,  0.005, 0,         "File size"},
      {"export_ms",         "ms",    lower,  speed,     false, 0.05,  20,        "Export time"},
      {"export_peak_bytes", "B",     lower,  memory,    false, 0.02,  128 * kib, "Export peak"},
  };
  // clang-format on
  return metrics;
}

const Metric* find_metric(std::string_view name) {
  const auto metrics = builtin_metrics();
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? nullptr : &*found;
}

const Metric& metric_named(std::string_view name) {
  if (const Metric* metric = find_metric(name)) return *metric;
  std::vector<std::string_view> names;
  for (const Metric& metric : builtin_metrics()) names.emplace_back(metric.name);
  throw std::invalid_argument(
      fmt::format("unknown metric '{}'; choose from {}", name, fmt::join(names, ", ")));
}

bool shown_before(const Metric& a, const Metric& b) {
  const auto metrics = builtin_metrics();
  const auto place_a = std::ranges::find(metrics, a.name, &Metric::name);
  const auto place_b = std::ranges::find(metrics, b.name, &Metric::name);
  return std::tie(place_a, a.name, a.unit) < std::tie(place_b, b.name, b.unit);
}

bool Metric::differs(double before, double after) const {
  if (std::isnan(before) || std::isnan(after)) return std::isnan(before) != std::isnan(after);
  if (std::isinf(before)) return before != after;
  return std::abs(after - before) > std::max(absolute_floor, floor * std::abs(before));
}

bool Metric::worse(double before, double after) const {
  if (std::isnan(after)) return !std::isnan(before);
  return better == Better::lower ? after > before : after < before;
}

double relative_change(double before, double after) {
  return before == after ? 0 : (after - before) / std::abs(before);
}

std::string_view to_string(Better better) { return better_names[better]; }
std::string_view to_string(Aspect aspect) { return aspect_names[aspect]; }
Better parse_better(std::string_view name) { return better_names.parse(name); }
Aspect parse_aspect(std::string_view name) { return aspect_names.parse(name); }

}  // namespace assay
