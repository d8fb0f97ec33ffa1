#pragma once

#include <functional>

#include "assay/exporters/budget/precision.h"
#include "assay/exporters/export.h"

namespace assay {

/// What spending a budget needs to know of the export that it serves.
struct Planner {
  std::function<Manifest(const Schemes& chosen)> plan;

  /// The size of the file that the user would get.
  std::function<std::uint64_t(Manifest planned)> file_bytes;
};

/// The plan that meets the recipe's size target, if it has one, with the least KL divergence that can be
/// expected. Matrices that `precision` or `embedding` speak of keep what they say. Throws InputError, with
/// the least size that can be had, when the target is below it.
Manifest plan_within_budget(const Checkpoint& checkpoint, const ExportOptions& options,
                            const Planner& planner);

}  // namespace assay
