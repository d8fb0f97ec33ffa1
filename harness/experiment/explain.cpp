#include "assay/harness/experiment/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "assay/results/statistics/summary.h"
#include "assay/results/table.h"

namespace assay {
namespace {

constexpr double notable_ratio = 1.1;
constexpr double rounding_error = 1e-4;  ///< Of a block's output, relative to its size.
constexpr double notable_share = 0.25;   ///< Of the largest growth in time.

std::string moved_ranges(const Numbers& base, const Numbers& head) {
  int moved = 0;
  double furthest = 0;
  std::string example;
  for (const auto& [name, before] : base) {
    const auto after = head.find(name);
    if (after == head.end() || after->second == before) continue;
    const double distance = std::abs(std::log(after->second / before));
    if (distance < std::log(notable_ratio)) continue;
    ++moved;
    if (distance > furthest) {
      furthest = distance;
      example = fmt::format("{} from {:.3g} to {:.3g}", name, before, after->second);
    }
  }
  if (moved == 0) return "";
  return fmt::format("{} of {} calibration ranges moved, most of all {}", moved, base.size(), example);
}

std::string first_worse_block(const Diagnosis& base, const Diagnosis& head) {
  const Numbers before(base.block_errors.begin(), base.block_errors.end());
  for (const auto& [name, error] : head.block_errors) {
    const auto found = before.find(name);
    if (found == before.end() || error <= found->second * notable_ratio + rounding_error) continue;
    return fmt::format("the error first grew in {}, from {:.2g} to {:.2g}", name, found->second, error);
  }
  return "";
}

struct Growth {
  std::string operation;
  double before = 0;
  double added = 0;
};

}  // namespace

std::string join_reasons(std::vector<std::string> reasons) {
  std::erase(reasons, "");
  return fmt::format("{}", fmt::join(reasons, "; "));
}

std::string describe_ending(const CellRecord& record) {
  std::string text(to_string(record.status));
  std::ranges::replace(text, '_', ' ');
  if (!record.stage.empty()) text += " in " + record.stage;
  return record.message.empty() ? text : text + ": " + record.message;
}

std::string explain_memory(const Diagnosis& base, const Diagnosis& head, const std::string& stage) {
  if (!base.memory.contains(stage) || !head.memory.contains(stage)) return "";
  const MemoryPeaks& before = base.memory.at(stage);
  const MemoryPeaks& after = head.memory.at(stage);
  if (after.total <= before.total) return "";
  const auto growth = [&](std::uint64_t MemoryPeaks::* part) {
    return static_cast<double>(after.*part) - static_cast<double>(before.*part);
  };
  std::string text = fmt::format("the {} stage's memory grew from {} to {}", stage,
                                 format_bytes(before.total), format_bytes(after.total));
  if (growth(&MemoryPeaks::anonymous) > growth(&MemoryPeaks::total) / 2) return text + ", mostly anonymous";
  if (growth(&MemoryPeaks::file_backed) > growth(&MemoryPeaks::total) / 2)
    return text + ", mostly mapped files";
  return text;
}

std::string explain_accuracy(const Diagnosis& base, const Diagnosis& head) {
  return join_reasons({moved_ranges(base.ranges, head.ranges), first_worse_block(base, head)});
}

std::string explain_time(const BothSides<std::map<std::string, std::vector<double>>>& seconds) {
  std::vector<Growth> growths;
  for (const auto& [operation, after] : seconds[head_side]) {
    const auto found = seconds[base_side].find(operation);
    std::vector<double> before = found == seconds[base_side].end() ? std::vector<double>() : found->second;
    before.resize(after.size());
    std::vector<double> added(after.size());
    std::ranges::transform(after, before, added.begin(), std::minus());
    growths.push_back({operation, median_of(before), median_of(added)});
  }
  std::ranges::sort(growths, std::greater(), &Growth::added);

  std::vector<std::string> parts;
  for (const auto& [operation, before, added] : growths) {
    if (added <= 0 || added < growths.front().added * notable_share || parts.size() == 3) break;
    parts.push_back(fmt::format("{} ({} to {})", operation, format_value(before, "s"),
                                format_value(before + added, "s")));
  }
  return parts.empty() ? "" : fmt::format("time grew in {}", fmt::join(parts, ", "));
}

std::string changed_settings(const Diagnosis& base, const Diagnosis& head) {
  std::vector<std::string> changes;
  for (const auto& [key, before] : base.resolved) {
    const auto after = head.resolved.find(key);
    if (after != head.resolved.end() && after->second != before) {
      changes.push_back(fmt::format("the worker's {} changed from {} to {}", key, before, after->second));
    }
  }
  return join_reasons(changes);
}

}  // namespace assay
