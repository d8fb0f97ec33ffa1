#include "assay/results/interchange/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "assay/results/interchange/writers.h"

namespace assay {
namespace {

using Cells = std::vector<CellRecord>;

/// The cells that did not end well, and why.
Table troubles_table(const RunRecord& run, const Cells& cells) {
  Table table({{"cell"}, {"status"}, {"stage"}, {"reason"}});
  for (const CellRecord& cell : cells) {
    if (cell.status == CellStatus::ok) continue;
    table.add({name_in_run(run, cell), std::string(to_string(cell.status)), cell.stage, cell.message});
  }
  return table;
}

/// A paragraph for each emulator.
std::string emulator_notes(const Cells& cells, std::string (*escape)(std::string_view)) {
  std::set<std::string> emulators;
  for (const CellRecord& cell : cells) emulators.insert(cell.conditions.emulator);
  emulators.erase("");
  std::string notes;
  for (const std::string& emulator : emulators)
    notes += fmt::format("\nEmulated by {}: these timings say nothing of real hardware.\n", escape(emulator));
  return notes;
}

std::string run_text(const RunRecord& run, const Cells& cells) {
  const Table troubles = troubles_table(run, cells);
  return fmt::format("{}\n\n{}{}{}", printable(describe_run(run)), cells_table(cells).text(),
                     emulator_notes(cells, printable), troubles.empty() ? "" : '\n' + troubles.text());
}

std::string run_markdown(const RunRecord& run, const Cells& cells) {
  const Table troubles = troubles_table(run, cells);
  return fmt::format("### {}\n\n{}{}{}", escape_markdown(describe_run(run)), cells_table(cells).markdown(),
                     emulator_notes(cells, escape_markdown),
                     troubles.empty() ? "" : '\n' + troubles.markdown());
}

/// One row a measurement, at full precision, in the columns that `import` reads.
std::string run_csv(const RunRecord& run, const Cells& cells) {
  Table table({{"run"},
               {"time"},
               {"commit"},
               {"subject"},
               {"device"},
               {"cell"},
               {"status"},
               {"metric"},
               {"unit"},
               {"value"},
               {"emulator"}});
  for (const CellRecord& cell : cells) {
    const auto add = [&](const Metric& metric, const std::string& value) {
      table.add({run.id, iso_time(run.started), run.commit, run.subject, cell.conditions.device, cell.name,
                 std::string(to_string(cell.status)), metric.name, metric.unit, value,
                 cell.conditions.emulator});
    };
    if (cell.measurements.empty()) add({}, "");
    for (const Measurement& measurement : cell.measurements)
      add(measurement.metric, fmt::to_string(measurement.value));
  }
  return table.csv();
}

struct Format {
  std::string_view name;
  std::string (*write)(const RunRecord&, const Cells&);
  bool labels_emulation = false;
};

constexpr std::array<Format, 9> formats{{
    {"table", run_text, true},
    {"json", assay_json, true},
    {"csv", run_csv, true},
    {"markdown", run_markdown, true},
    {"gbench", google_benchmark_json},
    {"bencher", bencher_json},
    {"github-action-benchmark", github_action_smaller_json},
    {"github-action-benchmark-bigger", github_action_bigger_json},
    {"pytorch", pytorch_json},
}};

/// For the formats of tools that would judge them.
Cells without_emulated_timings(Cells cells) {
  for (CellRecord& cell : cells) {
    std::erase_if(cell.measurements,
                  [&](const Measurement& each) { return is_emulated_timing(each.metric, cell.conditions); });
  }
  return cells;
}

std::string commit_label(const RunRecord& run) {
  return short_id(run.commit) + (run.uncommitted.empty() ? "" : "+edits");
}

}  // namespace

std::string format_names() {
  std::vector<std::string_view> names(formats.size());
  std::ranges::transform(formats, names.begin(), &Format::name);
  return fmt::to_string(fmt::join(names, ", "));
}

std::string format_run(std::string_view format, const RunRecord& run, const Cells& cells) {
  const auto found = std::ranges::find(formats, format, &Format::name);
  if (found == formats.end()) {
    throw std::invalid_argument(fmt::format("unknown format '{}'; choose from {}", format, format_names()));
  }
  return found->write(run, found->labels_emulation ? cells : without_emulated_timings(cells));
}

std::string name_in_run(const RunRecord& run, const CellRecord& cell) {
  return cell.conditions.device == run.device ? cell.name
                                              : fmt::format("{}/{}", cell.conditions.device, cell.name);
}

Table cells_table(const Cells& cells) {
  std::set<Metric, decltype(&shown_before)> metrics(shown_before);
  std::set<std::string> devices;
  for (const CellRecord& cell : cells) {
    devices.insert(cell.conditions.device);
    for (const Measurement& measurement : cell.measurements) metrics.insert(measurement.metric);
  }
  std::vector<Column> columns{{"cell"}, {"status"}};
  for (const Metric& metric : metrics) columns.push_back({metric.name, Align::right});
  Table table(columns);
  for (const CellRecord& cell : cells) {
    std::vector<std::string> row{
        devices.size() > 1 ? name_in_run({}, cell) : cell.name,
        fmt::format("{}{}", to_string(cell.status), cell.conditions.emulator.empty() ? "" : ", emulated")};
    for (const Metric& metric : metrics) {
      const Measurement* found = cell.find(metric.name);
      row.push_back(found != nullptr && found->metric.unit == metric.unit
                        ? format_value(found->value, metric.unit)
                        : "");
    }
    table.add(std::move(row));
  }
  return table;
}

std::string describe_run(const RunRecord& run) {
  return fmt::format("{} on {}{}{}, {} UTC, run {}{}", run.matrix, run.device,
                     run.commit.empty() ? "" : " at " + commit_label(run),
                     run.subject.empty() ? "" : fmt::format(" ({})", run.subject), format_time(run.started),
                     short_id(run.id), run.finished == 0 ? ", unfinished" : "");
}

Table runs_table(const std::vector<RunRecord>& runs) {
  Table table({{"run"}, {"started"}, {"kind"}, {"matrix"}, {"device"}, {"commit"}, {"subject"}});
  for (const RunRecord& run : runs) {
    table.add({short_id(run.id), format_time(run.started),
               fmt::format("{}{}", to_string(run.kind), run.finished == 0 ? " (unfinished)" : ""), run.matrix,
               run.device, commit_label(run), run.subject});
  }
  return table;
}

}  // namespace assay
