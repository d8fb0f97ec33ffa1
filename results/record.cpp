#include "assay/results/record.h"

#include "assay/results/enum_names.h"
#include "assay/results/store/encoding.h"
#include "assay/results/table.h"

namespace assay {
namespace {

constexpr EnumNames<RunKind, 5> kind_names{"kind of run", {"run", "nightly", "import", "gate", "bisect"}};
constexpr EnumNames<CellStatus, 7> status_names{
    "status", {"ok", "failed_expectation", "out_of_memory", "timed_out", "killed", "crashed", "skipped"}};

std::string hardware(const Conditions& conditions) {
  return conditions.emulator.empty() ? "real" : "emulated by " + conditions.emulator;
}

}  // namespace

std::string CellRecord::identity() const { return settings.empty() ? name : encode(settings); }

const Measurement* CellRecord::find(std::string_view metric) const {
  const auto found =
      std::ranges::find_if(measurements, [&](const auto& m) { return m.metric.name == metric; });
  return found == measurements.end() ? nullptr : &*found;
}

bool is_failure(CellStatus status) { return status != CellStatus::ok && status != CellStatus::skipped; }

std::string unlike(const Metric& metric, const Conditions& a, const Conditions& b) {
  std::vector<std::string> reasons;
  const auto check = [&](std::string_view what, const auto& left, const auto& right) {
    if (left != right) reasons.push_back(fmt::format("{} {} vs {}", what, left, right));
  };
  const auto check_hash = [&](std::string_view what, const std::string& left, const std::string& right) {
    if (left != right) reasons.push_back(fmt::format("{} {} vs {}", what, short_id(left), short_id(right)));
  };
  switch (metric.aspect) {
    case Aspect::speed:
    case Aspect::memory:
    case Aspect::other:
      check("device", a.device, b.device);
      check("OS", a.os, b.os);
      check("threads", a.threads, b.threads);
      check("method", a.method, b.method);
      if (!is_of_export(metric)) check("hardware", hardware(a), hardware(b));
      break;
    case Aspect::agreement:
      check_hash("reference", a.reference, b.reference);
      [[fallthrough]];
    case Aspect::accuracy:
      check_hash("text", a.text, b.text);
      break;
    case Aspect::size:
      break;
  }
  return fmt::format("{}", fmt::join(reasons, ", "));
}

bool is_of_export(const Metric& metric) { return metric.name.starts_with("export_"); }

bool is_emulated_timing(const Metric& metric, const Conditions& conditions) {
  // A noisy metric that its worker did not declare may well be a time.
  const bool timed =
      metric.aspect == Aspect::speed || (metric.aspect == Aspect::other && !metric.deterministic);
  return timed && !is_of_export(metric) && !conditions.emulator.empty();
}

std::string_view to_string(RunKind kind) { return kind_names[kind]; }
std::string_view to_string(CellStatus status) { return status_names[status]; }
RunKind parse_run_kind(std::string_view name) { return kind_names.parse(name); }
CellStatus parse_cell_status(std::string_view name) { return status_names.parse(name); }

}  // namespace assay
