#pragma once

#include <optional>
#include <string>

#include "assay/backends/coreml/function.h"
#include "assay/backends/coreml/ios.h"

// A package's model.mlmodel.
namespace assay::mil {

/// `metadata` reaches an application as the model's creator-defined keys.
std::string encode_model(const Function& function, const Ios& ios, const Settings& metadata);

/// Nothing when the bytes are not an ML Program.
std::optional<Settings> decode_metadata(const std::string& model);

}  // namespace assay::mil
