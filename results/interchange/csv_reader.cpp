#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <map>

#include "assay/results/interchange/readers.h"

namespace assay {
namespace {

using Row = std::vector<std::string>;

/// Gives `visit` each row with its number, blank ones included. Fields are trimmed.
void for_each_row(std::string_view text, char delimiter,
                  const std::function<void(const Row&, std::size_t)>& visit) {
  constexpr std::size_t chunk_size = 1 << 16;
  constexpr std::size_t most_fields = 1 << 14;  // A spreadsheet's limit.
  const auto on_field = [](void* field, std::size_t size, void* rows) {
    std::string& text = static_cast<std::deque<Row>*>(rows)->back().emplace_back();
    if (size > 0) text.assign(static_cast<const char*>(field), size);
    boost::trim_if(text, [](char c) { return c == ' ' || c == '\t'; });
  };
  const auto on_row = [](int, void* rows) { static_cast<std::deque<Row>*>(rows)->emplace_back(); };

  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  csv_set_blk_size(&parser, chunk_size);
  std::deque<Row> rows(1);  // The last is still being read.
  std::size_t number = 1;
  for (bool ended = false; !ended;) {
    const std::string_view chunk = text.substr(0, chunk_size);
    text.remove_prefix(chunk.size());
    ended = chunk.empty();
    const bool valid =
        ended ? csv_fini(&parser, on_field, on_row, &rows) == 0
              : csv_parse(&parser, chunk.data(), chunk.size(), on_field, on_row, &rows) == chunk.size();
    for (; rows.size() > 1; rows.pop_front()) visit(rows.front(), number++);
    if (!valid) throw std::invalid_argument(fmt::format("row {} has a stray or unclosed quote", number));
    if (rows.back().size() > most_fields) {
      throw std::invalid_argument(fmt::format("row {} has more than {} fields", number, most_fields));
    }
  }
}

class Header {
 public:
  explicit Header(Row names) : names_(std::move(names)) {
    for (std::string& name : names_) boost::to_lower(name);
    for (const char* required : {"time", "commit", "value"}) {
      if (place_of(required) < names_.size()) continue;
      throw std::invalid_argument(fmt::format(
          "it does not begin as JSON does, and its first row names no '{}' column; CSV needs a first row "
          "with time, commit and value, separated by commas, semicolons or tabs",
          required));
    }
  }

  void check_width(const Row& row) const {
    const auto is_filled = [](const std::string& field) { return !field.empty(); };
    if (row.size() > place_of("value") &&
        std::none_of(row.begin() + std::min(row.size(), names_.size()), row.end(), is_filled))
      return;
    throw std::invalid_argument(
        fmt::format("it has {} fields, but the first row has {}", row.size(), names_.size()));
  }

  /// A field, or `otherwise` when it is empty or there is no such column.
  std::string field(const Row& row, std::string_view name, const std::string& otherwise = "") const {
    const std::size_t place = place_of(name);
    return place < std::min(row.size(), names_.size()) && !row[place].empty() ? row[place] : otherwise;
  }

 private:
  std::size_t place_of(std::string_view name) const {
    if (std::ranges::count(names_, name) > 1)
      throw std::invalid_argument(fmt::format("two columns are named '{}'", name));
    return std::ranges::find(names_, name) - names_.begin();
  }

  Row names_;
};

double parse_value(std::string_view text) {
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (text.starts_with('+') ? 1 : 0), text.end(), value);
  if (error == std::errc() && end == text.end()) return value;
  throw std::invalid_argument(fmt::format(
      "'{:.40}' is not a number; write it as 1234.5, with no unit or separator, or leave it empty", text));
}

/// Rows of one time, commit and device share a run, until a cell's metric comes up again.
class RunCollector {
 public:
  void add(const RunRecord& run, const std::string& cell_name, const std::string& emulator,
           const Measurement& measurement) {
    Occasion& occasion = occasions_[{run.started, run.commit, run.device}];
    const std::size_t repeat = occasion.repeats[{cell_name, measurement.metric.name}]++;
    if (repeat == occasion.runs.size()) {
      occasion.runs.push_back(runs_.size());
      runs_.push_back({run, {}});
    }
    std::vector<CellRecord>& cells = runs_[occasion.runs[repeat]].cells;
    const auto [place, is_new] = occasion.cells.try_emplace({cell_name, repeat}, cells.size());
    if (is_new) cells.push_back({.name = cell_name, .conditions = {.emulator = emulator}});
    cells[place->second].measurements.push_back(measurement);
  }

  std::vector<ImportedRun> runs() && { return std::move(runs_); }

 private:
  struct Occasion {
    std::vector<std::size_t> runs;
    std::map<std::pair<std::string, std::string>, std::size_t> repeats;  ///< By cell and metric.
    std::map<std::pair<std::string, std::size_t>, std::size_t> cells;    ///< Places, by cell and repeat.
  };

  std::map<std::tuple<UnixTime, std::string, std::string>, Occasion> occasions_;
  std::vector<ImportedRun> runs_;
};

void read_row(const Header& header, const Row& row, const ImportOptions& options, RunCollector& collector) {
  header.check_width(row);
  const std::string value = header.field(row, "value");
  if (value.empty()) return;
  const RunRecord run{.started = parse_time(header.field(row, "time")),
                      .commit = header.field(row, "commit"),
                      .subject = header.field(row, "subject"),
                      .device = header.field(row, "device")};
  const Metric metric =
      imported_metric(header.field(row, "metric", options.metric.empty() ? "value" : options.metric),
                      header.field(row, "unit", options.unit), options.better);
  collector.add(run, header.field(row, "cell", options.name), header.field(row, "emulator"),
                {metric, parse_value(value)});
}

char delimiter_of(std::string_view text) {
  const std::string_view header = text.substr(0, text.find('\n', text.find_first_not_of('\n')));
  return std::ranges::max({',', ';', '\t'}, {},
                          [&](char delimiter) { return std::ranges::count(header, delimiter); });
}

}  // namespace

std::vector<ImportedRun> read_csv_results(std::string_view text, const ImportOptions& options) {
  std::optional<Header> header;
  RunCollector collector;
  for_each_row(text, delimiter_of(text), [&](const Row& row, std::size_t number) {
    if (std::ranges::all_of(row, &std::string::empty)) return;
    if (!header) {
      header.emplace(row);
      return;
    }
    try {
      read_row(*header, row, options, collector);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("row {}: {}", number, error.what()));
    }
  });
  return std::move(collector).runs();
}

}  // namespace assay
