#pragma once

#include "assay/exporters/export.h"
#include "assay/exporters/transforms/edited_checkpoint.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {

/// Whether a planned program is exported from a QuietedModel: some linear's int8 inputs have one scale for a
/// whole token, and the user has not asked for another tool's exact integers.
bool needs_quieting(const Manifest& planned);

/// An equivalent float model without the few loud channels that would take all of a token's int8 steps.
class QuietedModel {
 public:
  /// Finds them in the calibration, or else by running a sentence. `tokenizer` may be null. The checkpoint
  /// must outlive this.
  QuietedModel(const Checkpoint& checkpoint, const Tokenizer* tokenizer, const ExportOptions& options);
  QuietedModel(const QuietedModel&) = delete;
  QuietedModel& operator=(const QuietedModel&) = delete;
  ~QuietedModel() = default;

  const Checkpoint& checkpoint() const { return checkpoint_; }

  /// The given options. If they have a calibration, it is now this model's.
  const ExportOptions& options() const { return options_; }

 private:
  EditedCheckpoint checkpoint_;
  Calibration calibration_;
  ExportOptions options_;
};

}  // namespace assay
