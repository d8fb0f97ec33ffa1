#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/results/store/store.h"

namespace assay {

// What nightly and bisect remember between runs.

/// The run that a matrix is compared with on a device, however slowly it drifts.
struct Baseline {
  std::string matrix;
  std::string device;
  std::string run_id;
  std::string reference;  ///< Names the reference that accuracy is measured against.
  std::string reason;
  UnixTime pinned = 0;  ///< Now, when left 0.

  bool operator==(const Baseline&) const = default;
};

/// Moves the pin of the baseline's matrix and device. Earlier pins stay in the table, as a log.
void pin_baseline(Store& store, const Baseline& baseline);
std::optional<Baseline> find_baseline(const Store& store, const std::string& matrix,
                                      const std::string& device);
/// The current pin of every matrix and device.
std::vector<Baseline> baselines(const Store& store);
/// Every pin there has been, oldest first.
std::vector<Baseline> baseline_log(const Store& store);

enum class AlertState { fresh, ongoing, fixed };

/// "new", "ongoing" or "fixed".
std::string_view to_string(AlertState state);

/// A regression of one metric in one cell. The dashboard groups alerts by culprit.
struct Alert {
  static constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

  std::int64_t id = 0;  ///< 0 until it is saved.
  std::string matrix;
  std::string device;
  std::string cell;    ///< Its name.
  std::string metric;  ///< "status" when the cell fails, is skipped or has gone.
  AlertState state = AlertState::fresh;
  std::string first_run;  ///< The id of the run that raised it.
  std::string last_run;   ///< The id of the run that last changed its state or saw it again.
  UnixTime muted_until = 0;
  double before = unknown;
  double after = unknown;
  double effect = unknown;  ///< after / before - 1, and its interval.
  double low = unknown;
  double high = unknown;
  std::string cause;    ///< For people: the stage, operation or layer that changed.
  std::string culprit;  ///< The first bad commit; empty until it is found.
  std::string culprit_subject;
  std::string detail;  ///< Free JSON, or empty.
};

/// Inserts an alert whose id is 0, or else updates it. Returns its id.
std::int64_t save_alert(Store& store, const Alert& alert);
/// Alerts in every state, oldest first; of one matrix when it is given.
std::vector<Alert> alerts(const Store& store, const std::string& matrix = "");

/// One step of a bisection, kept so that an interrupted search goes on where it stopped.
struct ProbeRecord {
  std::string search;  ///< Names the search: its ends, cells, metric and device.
  std::string commit;
  std::string outcome;
  std::string run_id;  ///< The run of kind `bisect` that holds its measurements; may be empty.
  std::string detail;  ///< Free JSON, or empty.
  UnixTime time = 0;   ///< Now, when left 0.

  bool operator==(const ProbeRecord&) const = default;
};

void add_probe(Store& store, const ProbeRecord& probe);
/// A search's probes, in the order they were added.
std::vector<ProbeRecord> probes(const Store& store, const std::string& search);

}  // namespace assay
