#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "assay/harness/protocol/messages.h"
#include "assay/harness/run/inputs.h"
#include "assay/harness/supervision/connection.h"

namespace assay {

/// The float model's output on a cell's windows.
struct Reference {
  Reply output;        ///< Its ids, log_probabilities, best and sketches.
  std::string hash;    ///< Names the output in every measurement that used it.
  std::string origin;  ///< For people: which worker computed it, and when.
  StageReport report;  ///< Of computing it. One read from the cache is ok, and took no time or memory.
};

/// Runs the reference stage.
Reference compute_reference(const Launch& worker, const std::string& worker_hash, const Inputs& inputs);

void save_reference(const std::filesystem::path& path, const Reference& reference);

/// Nothing if the file is missing or damaged.
std::optional<Reference> load_reference(const std::filesystem::path& path);

}  // namespace assay
