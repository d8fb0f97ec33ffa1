#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "assay/harness/run/diagnosis.h"
#include "assay/harness/run/instrument.h"
#include "assay/harness/run/worker_build.h"
#include "assay/harness/supervision/connection.h"
#include "assay/results/record.h"

namespace assay {

class ScratchFolder;

/// A cell, as far as it has been measured.
struct Evaluation {
  /// Ready for the store. Perplexity, kl and top1 have one sample a window.
  CellRecord record;
  Diagnosis diagnosis;
  bool nonsense = false;  ///< It failed because a worker broke the protocol.

  std::filesystem::path program;          ///< Empty unless export succeeded.
  std::shared_ptr<ScratchFolder> folder;  ///< The program is deleted with the last copy of this.

  /// No stage has failed or been skipped, though an expectation may have.
  bool completed() const;

  /// Adds a finished stage's time, memory, trace and log to the record, and its failure if it had one.
  void add(const StageReport& report);
};

/// Measures cells with one build. A cell's failure is in its record; an exception means bad input
/// (InputError) or that the machine failed. Each method takes the MachineLock that it needs.
class Runner {
 public:
  /// The instrument must outlive the runner.
  Runner(Instrument& instrument, WorkerBuild build);

  const WorkerBuild& build() const { return build_; }
  Instrument& instrument() const { return instrument_; }

  /// Calibrates if the cell asks for it, and exports: gives file_bytes, export_ms and export_peak_bytes.
  /// Cells that can share a calibration do. For a cell without a model, this only starts its record.
  Evaluation export_cell(const Cell& cell);

  /// export_cell(), then accuracy, then the expectations on what has been measured. Nothing is timed.
  Evaluation evaluate(const Cell& cell);

  /// evaluate(), then the cell's timing samples, then all its expectations. The program is not kept.
  Evaluation run(const Cell& cell);

 private:
  struct SharedCalibration {
    std::shared_ptr<ScratchFolder> folder;
    StageReport report;
    Numbers ranges;
  };

  const SharedCalibration& calibration(const Cell& cell);
  void score(const Cell& cell, Evaluation& evaluation);
  void time(const Cell& cell, Evaluation& evaluation);

  Instrument& instrument_;
  WorkerBuild build_;
  std::map<std::string, SharedCalibration> calibrations_;
};

}  // namespace assay
