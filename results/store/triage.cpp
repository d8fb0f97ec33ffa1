#include "assay/results/store/triage.h"

#include "assay/results/enum_names.h"
#include "assay/results/store/query.h"

namespace assay {
namespace {

constexpr EnumNames<AlertState, 3> state_names{"alert state", {"new", "ongoing", "fixed"}};

UnixTime or_now(UnixTime time) { return time != 0 ? time : unix_now(); }

Alert read_alert(Query& row) {
  return {.id = row.integer(),
          .matrix = row.text(),
          .device = row.text(),
          .cell = row.text(),
          .metric = row.text(),
          .state = state_names.parse(row.text()),
          .first_run = row.text(),
          .last_run = row.text(),
          .muted_until = row.integer(),
          .before = row.real(),
          .after = row.real(),
          .effect = row.real(),
          .low = row.real(),
          .high = row.real(),
          .cause = row.text(),
          .culprit = row.text(),
          .culprit_subject = row.text(),
          .detail = row.text()};
}

}  // namespace

void pin_baseline(Store& store, const Baseline& baseline) {
  store.transaction([&] {
    Query(store, "INSERT INTO baselines SELECT NULL, ?, ?, uuid, ?, ?, ? FROM runs WHERE id = ?",
          baseline.matrix, baseline.device, baseline.reference, baseline.reason, or_now(baseline.pinned),
          run_key(store, baseline.run_id))
        .run();
  });
}

std::vector<Baseline> baseline_log(const Store& store) {
  return Query(store,
               "SELECT matrix, device, run, reference, reason, pinned FROM baselines ORDER BY pinned, id")
      .all([](Query& row) {
        return Baseline{row.text(), row.text(), row.text(), row.text(), row.text(), row.integer()};
      });
}

std::vector<Baseline> baselines(const Store& store) {
  std::map<std::pair<std::string, std::string>, Baseline> latest;
  for (const Baseline& pin : baseline_log(store)) latest[{pin.matrix, pin.device}] = pin;
  std::vector<Baseline> pins;
  pins.reserve(latest.size());
  for (const auto& [place, pin] : latest) pins.push_back(pin);
  return pins;
}

std::optional<Baseline> find_baseline(const Store& store, const std::string& matrix,
                                      const std::string& device) {
  for (const Baseline& baseline : baselines(store)) {
    if (baseline.matrix == matrix && baseline.device == device) return baseline;
  }
  return {};
}

std::string_view to_string(AlertState state) { return state_names[state]; }

std::int64_t save_alert(Store& store, const Alert& alert) {
  std::int64_t id = 0;
  store.transaction([&] {
    id = Query(store,
               "REPLACE INTO alerts VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
               "RETURNING id",
               alert.id, alert.matrix, alert.device, alert.cell, alert.metric,
               std::string(to_string(alert.state)), alert.first_run, alert.last_run, alert.muted_until,
               alert.before, alert.after, alert.effect, alert.low, alert.high, alert.cause, alert.culprit,
               alert.culprit_subject, alert.detail)
             .run();
  });
  return id;
}

std::vector<Alert> alerts(const Store& store, const std::string& matrix) {
  return Query(store, "SELECT * FROM alerts WHERE ? IN ('', matrix) ORDER BY id", matrix).all(read_alert);
}

void add_probe(Store& store, const ProbeRecord& probe) {
  store.transaction([&] {
    Query(store, "INSERT INTO probes VALUES (NULL, ?, ?, ?, ?, ?, ?)", probe.search, probe.commit,
          probe.outcome, probe.run_id, probe.detail, or_now(probe.time))
        .run();
  });
}

std::vector<ProbeRecord> probes(const Store& store, const std::string& search) {
  return Query(
             store,
             "SELECT search, commit_id, outcome, run, detail, time FROM probes WHERE search = ? ORDER BY id",
             search)
      .all([](Query& row) {
        return ProbeRecord{row.text(), row.text(), row.text(), row.text(), row.text(), row.integer()};
      });
}

}  // namespace assay
