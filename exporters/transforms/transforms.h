#pragma once

#include <memory>

#include "assay/exporters/calibration/calibration.h"
#include "assay/exporters/transforms/edited_checkpoint.h"

// Changes to a model's weights that leave its logits as they were, and its activations easier to round.
namespace assay {

/// Whether the recipe's program holds its residual stream turned by a Rotation. Its head is then never tied.
bool rotates_residual(const Recipe& recipe);

/// The float model that a recipe with static activations is rounded from. `calibration` is the checkpoint's.
std::unique_ptr<Checkpoint> transform_for(const Recipe& recipe, const Checkpoint& checkpoint,
                                          const Calibration& calibration);

/// Moves the norms' gains into the linears after them, and rotates everything that reads or writes the
/// residual stream. A huge activation in one channel becomes a modest one in all. The head must not be tied.
void rotate_residual(EditedCheckpoint& model);

/// Each of these evens out the channels of some values, and scales whatever reads them the other way.
void smooth_keys_and_values(EditedCheckpoint& model, const Calibration& calibration);
void smooth_swiglus(EditedCheckpoint& model, const Calibration& calibration);
void smooth_norms(EditedCheckpoint& model, const Calibration& calibration);

/// Smooths only the loudest channels of the linears' inputs, the first token's included, and makes the
/// calibration that of the result. A model without such channels keeps its weights, which will be rounded
/// as `weights` says.
void quiet_loud_channels(EditedCheckpoint& model, Calibration& calibration, const Scheme& weights);

}  // namespace assay
