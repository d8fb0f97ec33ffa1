#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace assay {

/// The path, for Checkpoint::open, of a MODEL as users write it:
///   - a folder or file that exists;
///   - "bundled", the small model that ships with Assay;
///   - "random:SHAPE", a checkpoint of random weights, written to the cache on first use;
///   - a Hugging Face name, from the standard cache or else downloaded into Assay's own.
std::filesystem::path locate_model(const std::string& model);

/// The same, but nothing when the model would first have to be downloaded or written. Both throw
/// InputError for a MODEL of none of these forms.
std::optional<std::filesystem::path> locate_present_model(const std::string& model);

}  // namespace assay
