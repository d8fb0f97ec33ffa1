#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "assay/harness/installation.h"
#include "assay/harness/matrix/cell.h"
#include "assay/harness/supervision/launch.h"

namespace assay {

/// The code under test: this installation, or what was built at some commit.
struct WorkerBuild {
  std::filesystem::path executable = worker_executable();  ///< Its assay-worker. Only models' cells need one.
  std::filesystem::path directory;  ///< Where its workers and commands run; empty for the current directory.
  std::function<double()> seconds_left;  ///< When given, no request to a worker may take longer.
  bool fresh_copy = false;               ///< A remote device runs a new copy of the worker.

  /// How to start a cell's worker:
  ///   - the command that the cell names, if any;
  ///   - for "command", "google_benchmark" or "llama_main" in its settings, this installation's assay-worker
  ///     with that key as its argument, since a wrapper is part of the instrument;
  ///   - for an outside engine, this installation's worker around it;
  ///   - else `executable`.
  Launch launch(const Cell& cell) const;

  /// The same for calibrating and exporting, which Assay does for some outside engines.
  Launch launch_exporter(const Cell& cell) const;

  /// Changes when the command that starts the cell's worker, any file that it names, or a device's build of
  /// it does.
  std::string hash(const Cell& cell) const;
};

}  // namespace assay
