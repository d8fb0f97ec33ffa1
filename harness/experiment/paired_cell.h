#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/harness/experiment/experiment.h"
#include "assay/harness/experiment/launch_pair.h"
#include "assay/harness/experiment/series.h"

namespace assay {

/// One cell's part in a paired experiment.
class PairedCell {
 public:
  /// `cells` is how many share the question's false alarms.
  PairedCell(PlannedCell plan, BothSides<Runner*> runners, const Question& question, int cells);

  /// Exports and scores both sides, once.
  void check();

  /// Whether another launch could still change a verdict.
  bool wants_launch() const;
  void launch();

  /// The disk that its exported programs take. They are exported again if needed after release_programs().
  std::uintmax_t program_bytes() const;
  void release_programs();

  /// Profiles both sides, if a timing got worse.
  void profile();

  std::vector<Finding> findings() const;
  CellRecord record(Side side) const;
  std::vector<std::string> notes() const;

 private:
  using SeriesByName = std::map<std::string, Series>;

  bool comparable() const;
  bool wants_timing() const;
  std::string emulator() const;
  bool judges(const Metric& metric) const;
  Criteria criteria(const Metric& metric, std::size_t metrics) const;
  void add(SeriesByName& to, const Readings& base, const Readings& head, Scrutiny scrutiny,
           std::size_t metrics);
  void add_exports(const BothSides<Evaluation>& exports);
  bool export_again();
  void share_equal_programs();
  void time();
  void fail(Side side, const StageReport& report);
  bool cut_short(const CellRecord& record);

  Finding status() const;
  std::vector<Finding> deterministic_findings() const;
  std::string why(const Metric& metric) const;

  PlannedCell plan_;
  BothSides<Runner*> runners_;
  const Question& question_;
  int cells_;

  BothSides<Evaluation> evaluations_;
  std::string unfinished_ = "time ran out before it was checked";  ///< Why it has no verdict, if it has none.
  int launches_ = 0;
  bool timed_ = false;
  SeriesByName export_series_;
  SeriesByName timing_series_;
  std::map<std::string, Metric> lost_;  ///< Reported by the base alone.
  std::string slower_operations_;
};

}  // namespace assay
