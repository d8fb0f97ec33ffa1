#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "assay/exporters/calibration/calibration.h"
#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/program/program.h"
#include "assay/runtime/progress.h"

namespace assay {

struct ExportOptions {
  Recipe recipe;
  std::filesystem::path tokenizer;           ///< A file to carry; empty takes the checkpoint's, if any.
  std::string metadata;                      ///< A JSON object. get_bos_id and get_eos_id(s) set those ids.
  const Calibration* calibration = nullptr;  ///< Weights the rounding. KvMode::int8_static needs it.
  int threads = 0;                           ///< 0 means default_threads().
  Progress progress;

  /// Sees the finished program before it is packaged or named, and may throw to stop that. May be empty.
  std::function<void(const Program& program)> check;
};

struct ExportResult {
  Manifest manifest;
  std::uint64_t file_bytes = 0;
  std::vector<std::string> notes;  ///< What the user should know, such as stop ids that disagree.
};

/// The resolved recipe and lowered graph that an export would write, found without reading any weight.
/// Throws InputError, with the back end's reason, when the recipe is not supported.
Manifest plan_export(const ModelConfig& config, const Recipe& recipe);

/// Streams the checkpoint into a program. On any failure, nothing is written and nothing is replaced.
ExportResult export_program(const Checkpoint& checkpoint, const ExportOptions& options,
                            const std::filesystem::path& output);

}  // namespace assay
