#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "assay/runtime/progress.h"

namespace assay {

/// The Hugging Face Hub, or a mirror that serves only files.
struct Hub {
  std::string endpoint = "https://huggingface.co";
  std::string token;
  bool offline = false;
  std::filesystem::path standard_cache;  ///< That of Hugging Face's own tools, which Assay only reads.
  std::chrono::milliseconds first_pause{500};

  /// From HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE, and HF_HUB_CACHE or HF_HOME.
  static Hub from_environment();

  /// Whether `name` has the form "owner/model".
  static bool is_name(std::string_view name);

  /// The model's folder in the standard cache or else in Assay's, if it is all there.
  std::optional<std::filesystem::path> find(const std::string& name) const;

  /// The same, downloading it into Assay's cache if need be. Throws InputError when it is missing, gated or
  /// unsupported, which is found out before any weights are fetched, and std::runtime_error when the network
  /// fails.
  std::filesystem::path get(const std::string& name, const Progress& progress = {}) const;
};

}  // namespace assay
