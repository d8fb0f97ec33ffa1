#pragma once

#include <cstddef>
#include <span>

#include "assay/results/store/store.h"

namespace assay {

/// What a merge added or brought up to date.
struct MergeCounts {
  std::size_t runs = 0;
  std::size_t cells = 0;
  std::size_t triage = 0;  ///< Baselines, alerts and probes.
};

/// Adds what other databases have and the store lacks, in one transaction, so merging again adds nothing.
MergeCounts merge(Store& store, std::span<const Store> others);

}  // namespace assay
