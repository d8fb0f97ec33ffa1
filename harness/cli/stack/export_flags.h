#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/cli/command.h"
#include "assay/harness/cli/stack/calibration_flags.h"
#include "assay/runtime/program/recipe.h"

namespace assay {

/// The flags of `assay export`, which are those of ExecuTorch's export_llama and a few more.
struct ExportFlags {
  std::string checkpoint;
  std::string params;
  std::string tokenizer;
  std::string family;
  std::string metadata;
  std::string output_name;
  std::string output_folder;

  std::optional<std::string> backend;
  std::optional<std::string> qmode;
  std::optional<std::string> group_size;
  std::optional<std::string> embedding;
  std::optional<std::string> dtype;
  std::optional<std::string> algorithm;
  std::optional<std::string> kv_mode;
  std::optional<std::string> max_context;
  std::optional<std::string> max_seq_len;
  std::optional<std::string> pt2e_recipe;
  std::optional<std::string> coreml_recipe;
  std::optional<std::string> model_mode;
  std::map<std::string, std::optional<std::string>> recipe_options;
  bool xnnpack = false;
  bool vulkan = false;
  bool qnn = false;
  bool coreml = false;
  bool coreml_state = false;
  bool full_logits = false;
  bool kv_cache = false;
  bool int8_cache = false;
  bool static_int8_cache = false;
  bool static_shapes = false;
  bool shared_embedding = false;
  bool always_on = false;  ///< Takes the flags that ask for what every program does.

  CalibrationFlags calibration;
  int check_tokens = 256;
  bool keep_inaccurate = false;

  int threads = 0;
  bool verbose = false;
  bool json = false;

  std::vector<Option> options();
  static std::vector<RefusedFlags> refused();

  /// With its back end chosen. Throws InputError on a bad value, and on flags that contradict each other.
  Recipe recipe() const;
};

}  // namespace assay
