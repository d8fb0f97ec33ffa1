#pragma once

#include <map>
#include <mutex>
#include <string>

#include "assay/harness/run/inputs.h"
#include "assay/harness/run/reference.h"
#include "assay/harness/run/worker_build.h"

namespace assay {

/// Where the float model's output comes from.
enum class ReferenceSource {
  kept,       ///< The one kept for this checkpoint and text, whichever build made it. For history.
  renewed,    ///< Computed now, and kept in place of the old one.
  this_build  ///< Computed by this very build, or cached from when it did. For the base of a gate or bisect.
};

/// What must not move with the code under test: the token ids and the reference. Both sides of a comparison
/// share one. Each is prepared on first use, from any thread.
class Instrument {
 public:
  explicit Instrument(WorkerBuild reference_build = {}, ReferenceSource source = ReferenceSource::kept);

  /// Finds or downloads a cell's model, and fixes its tokens. Throws InputError for a bad model or text.
  const Inputs& inputs(const Cell& cell);

  /// Check its report: the worker that computes it can fail like any other.
  const Reference& reference(const Cell& cell);

 private:
  WorkerBuild build_;
  ReferenceSource source_;
  // Two, so that a timing never waits for a reference that in turn waits for the machine.
  std::mutex inputs_mutex_;
  std::mutex references_mutex_;
  InputSource input_source_;
  std::map<std::string, Reference> references_;
};

}  // namespace assay
