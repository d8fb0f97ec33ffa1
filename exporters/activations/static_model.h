#pragma once

#include <memory>

#include "assay/exporters/activations/ranges.h"
#include "assay/exporters/export.h"

namespace assay {

/// What a recipe with static activations exports in place of the user's checkpoint: an equivalent float
/// model, calibrated on the same text. Every graph that a back end makes of the program shares its ranges.
class StaticModel {
 public:
  /// Runs the model over options.calibration's sequences. The checkpoint must outlive this.
  StaticModel(const Checkpoint& checkpoint, const ExportOptions& options);
  StaticModel(const StaticModel&) = delete;
  StaticModel& operator=(const StaticModel&) = delete;
  ~StaticModel() = default;

  const Checkpoint& checkpoint() const { return *checkpoint_; }

  /// The given options, with this model's calibration.
  const ExportOptions& options() const { return options_; }

  /// Takes what plan_export() gave.
  Manifest with_quantize_steps(Manifest planned) const;

 private:
  std::unique_ptr<Checkpoint> checkpoint_;
  Calibration calibration_;
  Ranges ranges_;
  ExportOptions options_;
};

}  // namespace assay
