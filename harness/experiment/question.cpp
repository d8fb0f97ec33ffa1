#include "assay/harness/experiment/question.h"

#include <algorithm>

namespace assay {
namespace {

bool is_accuracy(const Metric& metric) {
  return metric.aspect == Aspect::accuracy || metric.aspect == Aspect::agreement;
}

bool needs_only_export(const std::string& name) {
  return name == "size" || name == "file_bytes" || name.starts_with("export_");
}

bool needs_only_scoring(const std::string& name) {
  const Metric* metric = find_metric(name);
  return metric != nullptr ? is_accuracy(*metric) : name == "accuracy";
}

}  // namespace

bool names_metric(const std::string& name, const Metric& metric) {
  if (name == metric.name) return true;
  if (name == "accuracy") return is_accuracy(metric);
  if (name == "latency") return metric.aspect == Aspect::speed;
  if (name == "memory") return metric.aspect == Aspect::memory;
  return name == "size" && metric.aspect == Aspect::size;
}

bool is_known_metric(const std::string& name) {
  return name == "status" || std::ranges::any_of(builtin_metrics(), [&](const Metric& metric) {
           return names_metric(name, metric);
         });
}

bool Question::asks_about(const Metric& metric) const {
  return metrics.empty() ||
         std::ranges::any_of(metrics, [&](const auto& name) { return names_metric(name, metric); });
}

bool Question::asks_by_name(const Metric& metric) const {
  return std::ranges::count(metrics, metric.name) > 0;
}

bool Question::needs_scoring() const {
  return metrics.empty() || std::ranges::any_of(metrics, [](const auto& name) {
           return name == "status" || needs_only_scoring(name);
         });
}

bool Question::needs_timing() const {
  return metrics.empty() || !std::ranges::all_of(metrics, [](const auto& name) {
           return needs_only_export(name) || needs_only_scoring(name);
         });
}

}  // namespace assay
