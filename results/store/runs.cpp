#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <fmt/format.h>

#include <charconv>
#include <set>

#include "assay/results/credentials.h"
#include "assay/results/store/query.h"
#include "assay/results/store/store.h"

namespace assay {
namespace {

template <class... Parameters>
std::vector<RunRecord> select_runs(const Store& store, std::string_view clauses,
                                   const Parameters&... parameters) {
  std::vector<RunRecord> runs;
  store.snapshot([&] {
    runs = Query(store, fmt::format("SELECT {} FROM runs {}", run_columns, clauses), parameters...)
               .all(read_run);
  });
  return runs;
}

/// Puts history before a gate's or a bisection's runs, and within each, the last stored first.
constexpr std::string_view preferred_order = "ORDER BY kind IN ('gate', 'bisect'), id DESC";

/// 0 for "latest", 2 for "latest~2", and nothing for other names.
std::optional<int> steps_back(std::string_view name) {
  if (name.empty() || name == "latest") return 0;
  constexpr std::string_view prefix = "latest~";
  if (!name.starts_with(prefix)) return {};
  int steps = 0;
  const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), steps);
  if (error != std::errc() || end != name.end() || steps < 0) return {};
  return steps;
}

}  // namespace

std::int64_t run_key(const Store& store, const std::string& run_id) {
  const std::int64_t key = Query(store, "SELECT id FROM runs WHERE uuid = ?", run_id).run();
  if (key == 0) throw std::invalid_argument(fmt::format("{} has no run {}", store.path().string(), run_id));
  return key;
}

RunRecord Store::begin_run(RunRecord run) {
  if (run.id.empty()) run.id = to_string(boost::uuids::random_generator()());
  if (run.started == 0) run.started = unix_now();
  run.repository = without_credentials(run.repository);
  transaction([&] {
    Query(*this, "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", run.id,
          std::string(to_string(run.kind)), run.matrix, run.started, run.finished, run.commit, run.subject,
          run.commit_time, run.repository, run.uncommitted, run.device, run.os, run.detail)
        .run();
  });
  return run;
}

void Store::finish_run(const std::string& run_id, UnixTime time) {
  transaction(
      [&] { Query(*this, "UPDATE runs SET finished = ? WHERE id = ?", time, run_key(*this, run_id)).run(); });
}

std::vector<RunRecord> Store::runs(const RunFilter& filter) const {
  std::string kinds;
  for (const RunKind kind : filter.kinds) kinds += fmt::format("{},", to_string(kind));
  return select_runs(*this, R"sql(
      WHERE (?1 = '' OR instr(?1, kind || ',')) AND ?2 IN ('', matrix) AND instr(commit_id, ?4) = 1
        AND (?3 IN ('', device) OR EXISTS (SELECT 1 FROM results JOIN conditions ON conditions.id = conditions
                                           WHERE run = runs.id AND conditions.device = ?3))
      ORDER BY started DESC, id DESC LIMIT ?5)sql",
                     kinds, filter.matrix, filter.device, filter.commit,
                     filter.limit > 0 ? filter.limit : -1);
}

std::optional<RunRecord> Store::run_with_id(const std::string& id) const {
  const std::vector<RunRecord> found = select_runs(*this, "WHERE uuid = ?", id);
  if (found.empty()) return {};
  return found.front();
}

RunRecord Store::find_run(const std::string& name) const {
  const std::optional<int> steps = steps_back(name);
  const std::vector<RunRecord> found =
      steps
          ? select_runs(*this, fmt::format("{} LIMIT 1 OFFSET ?", preferred_order), *steps)
          : select_runs(*this,
                        fmt::format("WHERE 1 IN (instr(uuid, ?1), instr(commit_id, ?1)) {}", preferred_order),
                        name);
  if (found.empty()) {
    throw std::invalid_argument(
        fmt::format("{} has no run or commit '{}'; `assay results --list` shows its runs", path_.string(),
                    name.empty() ? "latest" : name));
  }
  std::set<std::string> meanings;
  for (const RunRecord& run : found) {
    if (run.commit == name) return run;
    meanings.insert(run.commit.starts_with(name) ? run.commit : run.id);
  }
  if (meanings.size() > 1) {
    throw std::invalid_argument(
        fmt::format("'{}' begins {} runs or commits; give more characters", name, meanings.size()));
  }
  return found.front();
}

}  // namespace assay
