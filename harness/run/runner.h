#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "assay/harness/devices/device.h"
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

  /// Records the settings that a worker resolved, and the emulator and accelerator that it names.
  void note(const Reply& reply);

  /// Records a timing's climates. A throttled sample that was kept makes the timings unlike cool ones.
  void note(const std::vector<Climate>& climates);
};

/// Measures cells with one build: exports them here, and runs them on one device. A cell's failure is in its
/// record; an exception means bad input (InputError), or that this machine or the device (DeviceFault)
/// failed. Each method takes the locks that it needs.
class Runner {
 public:
  /// The instrument must outlive the runner.
  Runner(Instrument& instrument, WorkerBuild build);

  /// A runner that shares this one's calibrations, and may work on another thread.
  Runner on(std::shared_ptr<Device> device) const;
  Runner with(WorkerBuild build) const;

  Device& device() const { return *device_; }
  const WorkerBuild& build() const { return build_; }
  Instrument& instrument() const { return instrument_; }

  /// Calibrates if the cell asks for it, and exports: gives file_bytes, export_ms and export_peak_bytes.
  /// Cells that can share a calibration do. For a cell without a model, this only starts its record. Any
  /// thread may call it.
  Evaluation export_cell(const Cell& cell);

  /// export_cell(), then accuracy, then the expectations on what has been measured. Nothing is timed.
  Evaluation evaluate(const Cell& cell);

  /// evaluate(), then the cell's timing samples, then all its expectations. The program is not kept.
  Evaluation run(const Cell& cell) { return finish(cell, export_cell(cell)); }

  /// All of run() that follows the export. It starts again when the device fails.
  Evaluation finish(const Cell& cell, const Evaluation& exported);

  /// Records what the device is, and which of its cores the cell has.
  void describe_device(const Cell& cell, Evaluation& evaluation) const;

  bool is_emulated(const Evaluation& evaluation) const;

 private:
  struct SharedCalibration {
    std::shared_ptr<ScratchFolder> folder;
    StageReport report;
    Numbers ranges;
  };

  using Calibrations = std::map<std::string, SharedCalibration>;

  const SharedCalibration& calibration(const Cell& cell);
  std::shared_ptr<Process> start_early(const Cell& cell) const;
  void score(const Cell& cell, Evaluation& evaluation, std::shared_ptr<Process> started);
  void time(const Cell& cell, Evaluation& evaluation, std::shared_ptr<Process> started);

  Instrument& instrument_;
  WorkerBuild build_;
  std::shared_ptr<Device> device_ = open_device();
  std::shared_ptr<Calibrations> calibrations_ = std::make_shared<Calibrations>();
};

}  // namespace assay
