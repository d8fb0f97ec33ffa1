#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "assay/harness/cli/command.h"
#include "assay/harness/cli/history/pick.h"
#include "assay/harness/matrix/name_filter.h"
#include "assay/harness/run/provenance.h"
#include "assay/results/history/changes.h"
#include "assay/results/history/compare.h"
#include "assay/results/interchange/formats.h"
#include "assay/results/interchange/import.h"
#include "assay/results/report/report.h"
#include "assay/results/store/merge.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace {
namespace fs = std::filesystem;

/// The database, and how to print what is read from it.
struct ReadFlags {
  std::string database = "assay.db";
  std::string format = "table";
  bool json = false;

  Option database_option() { return {"--db", &database, "The results database"}; }

  std::vector<Option> after(std::vector<Option> options, const std::string& formats) {
    options.insert(options.end(), {{"--format", &format, "One of " + formats},
                                   {"--json", &json, "The same as --format json"},
                                   database_option()});
    return options;
  }

  Store open() const { return Store(database, Store::Open::existing); }

  std::string chosen() const {
    if (json && format != "table" && format != "json")
      throw InputError("--json and --format {} disagree", format);
    return json ? "json" : format;
  }
};

constexpr const char* table_formats = "table, json, csv, markdown";

std::string rendered(const Table& table, const std::string& format) {
  if (format == "table") return table.text();
  if (format == "csv") return table.csv();
  if (format == "markdown") return table.markdown();
  throw InputError("unknown format '{}'; choose from {}", format, table_formats);
}

/// The part of history that `changes` and `report` look at.
struct HistoryFlags {
  HistoryFilter partial;
  std::string pattern;
  std::string since;

  std::vector<Option> options() {
    return {{"--filter", &pattern, "Only cells whose name matches this regular expression"},
            {"--metric", &partial.metric, "Only this metric"},
            {"--matrix", &partial.matrix, "Only runs of this matrix"},
            {"--device", &partial.device, "Only this device"},
            {"--since", &since, "Only commits from this date on, such as 2027-01-31"}};
  }

  HistoryFilter filter() const {
    HistoryFilter filter = partial;
    filter.device = stored_name(filter.device);
    if (!pattern.empty()) filter.cell = name_filter(pattern);
    if (!since.empty()) filter.since = parse_time(since);
    return filter;
  }
};

Command results_command() {
  struct Flags : ReadFlags {
    std::string run = "latest";
    bool list = false;
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    const Store store = flags->open();
    const std::string format = flags->chosen();
    if (flags->list) {
      fmt::print("{}",
                 format == "json" ? runs_json(store.runs()) : rendered(runs_table(store.runs()), format));
    } else {
      const RunRecord found = store.find_run(flags->run);
      fmt::print("{}", format_run(format, found, store.cells(found.id)));
    }
    return Exit::success;
  };
  return {"results", "Show or convert stored results", "assay results latest~1 --format csv",
          flags->after({{"RUN", &flags->run, "latest, latest~N, or the start of a run's id or of a commit"},
                        {"--list", &flags->list, "List the runs instead"}},
                       format_names()),
          run};
}

Command compare_command() {
  struct Flags : ReadFlags {
    std::string a;
    std::string b;
    bool all = false;
  };
  static constexpr const char* formats = "table, json, markdown";
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    const StoredComparison comparison =
        compare_stored(flags->open(), stored_name(flags->a), stored_name(flags->b));
    const std::string format = flags->chosen();
    if (format == "table") {
      fmt::print("{}", comparison_text(comparison, flags->all));
    } else if (format == "markdown") {
      fmt::print("{}", comparison_markdown(comparison, flags->all));
    } else if (format == "json") {
      fmt::print("{}", comparison_json(comparison));
    } else {
      throw InputError("unknown format '{}'; choose from {}", format, formats);
    }
    return Exit::success;
  };
  return {"compare", "Compare two stored runs, commits or devices", "assay compare latest~1 latest",
          flags->after({{"A", &flags->a, "A run, a commit or a device", true},
                        {"B", &flags->b, "The one to compare with it", true},
                        {"--all", &flags->all, "Also list what moved less than its floor"}},
                       formats),
          run};
}

/// An empty list must not be taken for good news when nothing was looked at.
void say_what_was_searched(const History& history, std::size_t changes) {
  std::size_t series = 0;
  for (const CellHistory& cell : history.cells) series += cell.series.size();
  fmt::print(stderr, "{} change{} in {} series of up to {} runs.\n", changes, changes == 1 ? "" : "s", series,
             history.runs.size());
  const auto edited =
      std::ranges::count_if(history.runs, [](const RunRecord& run) { return !run.uncommitted.empty(); });
  if (edited > 0) fmt::print(stderr, "Runs with uncommitted changes were left out: {}.\n", edited);
}

Command changes_command() {
  struct Flags : ReadFlags, HistoryFlags {};
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    const std::string format = flags->chosen();
    const History history = load_history(flags->open(), flags->filter());
    const std::vector<ChangePoint> changes = find_changes(history);
    if (format != "table" || !changes.empty()) {
      fmt::print("{}", format == "json" ? changes_json(history, changes)
                                        : rendered(changes_table(history, changes), format));
    }
    say_what_was_searched(history, changes.size());
    return Exit::success;
  };
  return {"changes", "List the change points in history", "assay changes --metric decode_tok_s",
          flags->after(flags->options(), table_formats), run};
}

std::vector<ImportedRun> read_import_file(const fs::path& path, ImportOptions options) {
  const std::string text = read_text(path);
  if (options.name.empty()) options.name = path.stem();
  struct stat status{};
  options.time = stat(path.c_str(), &status) == 0 ? status.st_mtime : unix_now();
  try {
    return read_import(text, options);
  } catch (const std::invalid_argument& error) {
    throw InputError("{}: {}", path.string(), printable(error.what()));
  }
}

Command import_command() {
  struct Flags : ReadFlags {
    std::vector<std::string> files;
    ImportOptions options;
    std::string better;
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    if (!flags->better.empty()) flags->options.better = parse_better(flags->better);
    std::vector<std::vector<ImportedRun>> files;
    for (const std::string& file : flags->files) files.push_back(read_import_file(file, flags->options));
    Store store(flags->database);
    ImportCounts counts;
    store.transaction([&] {
      for (std::vector<ImportedRun>& runs : files) counts += store_import(store, std::move(runs));
    });
    if (flags->json) {
      fmt::print("{{\"added\": {}, \"known\": {}}}\n", counts.added, counts.known);
    } else {
      fmt::print("Measurements added: {}. Already stored: {}.\n", counts.added, counts.known);
    }
    return Exit::success;
  };
  return {"import",
          "Store results from Google Benchmark, llama-bench or CSV",
          "assay import kernels.json --commit $(git rev-parse HEAD)",
          {{"FILE", &flags->files, "JSON, or CSV with time, commit and value columns", true},
           {"--commit", &flags->options.commit, "The commit that was measured, in place of the file's"},
           {"--device", &flags->options.device, "The device's name, in place of the file's"},
           {"--name", &flags->options.name, "The matrix, and a CSV file's cell; by default the file's name"},
           {"--metric", &flags->options.metric, "A CSV file's metric, when it has no such column"},
           {"--unit", &flags->options.unit, "A CSV file's unit, when it has no such column"},
           {"--better", &flags->better, "lower or higher, for metrics that Assay does not know"},
           {"--json", &flags->json, "Print the counts as JSON"},
           flags->database_option()},
          run};
}

Command merge_command() {
  struct Flags : ReadFlags {
    std::vector<std::string> files;
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    // All are read first, so that a bad one changes nothing.
    std::vector<Store> others;
    others.reserve(flags->files.size());
    for (const std::string& file : flags->files) others.emplace_back(file, Store::Open::copy);
    Store store(flags->database);
    const auto [runs, cells, triage] = merge(store, others);
    if (flags->json) {
      fmt::print("{{\"runs\": {}, \"cells\": {}, \"triage\": {}}}\n", runs, cells, triage);
    } else {
      fmt::print("Added or updated: {} runs, {} cells, and {} baselines, alerts and probes.\n", runs, cells,
                 triage);
    }
    return Exit::success;
  };
  return {"merge",
          "Add other databases' results to this one; safe to repeat",
          "assay merge lab1.db lab2.db --db all.db",
          {{"FILE", &flags->files, "A results database, which is only read", true},
           {"--json", &flags->json, "Print the counts as JSON"},
           flags->database_option()},
          run};
}

/// A slip such as `--out assay.db` must not cost anyone a file.
void check_replaceable(const fs::path& path) {
  if (!fs::is_regular_file(path) || path.extension() == ".html" || path.extension() == ".htm") return;
  constexpr std::string_view start = "<!DOCTYPE html>";
  const InputFile file(path);
  if (!start.starts_with(file.read(0, std::min<std::uint64_t>(file.size(), start.size())))) {
    throw InputError("{} exists and is not a web page; give --out another name", path.string());
  }
}

Command report_command() {
  struct Flags : ReadFlags, HistoryFlags {
    std::string out = "assay.html";
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    check_replaceable(flags->out);
    write_file(flags->out, report_html(flags->open(), flags->filter()));
    fmt::print(stderr, "Wrote {}\n", flags->out);
    return Exit::success;
  };
  std::vector<Option> options = flags->options();
  options.insert(options.begin(), {"--out", &flags->out, "The HTML file to write"});
  options.push_back(flags->database_option());
  return {"report", "Write the dashboard, as one HTML file", "assay report --out report.html", options, run};
}

}  // namespace

std::vector<Command> history_commands() {
  return {results_command(), compare_command(), pick_command(),  changes_command(),
          import_command(),  merge_command(),   report_command()};
}

}  // namespace assay
