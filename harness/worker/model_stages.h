#pragma once

#include <memory>
#include <optional>
#include <string>

#include "assay/harness/worker/stage.h"
#include "assay/runtime/session.h"

namespace assay {

/// Opens whichever stage of a model's cell the request names.
std::unique_ptr<Stage> open_model_stage(const Request& request, Reply& reply);

/// Why this build would skip a cell with this recipe, if it would.
std::optional<std::string> skip_reason(const Recipe& recipe);

/// What an open request says, checked.
struct ModelJob {
  explicit ModelJob(const Request& request);

  /// Throws InputError when the request gave no file for this role.
  const std::string& file(const std::string& role) const;

  /// Loads the program, and says in `reply` what it is and what runs it. Throws Unsupported when nothing can.
  Session open_program(Reply& reply) const;

  /// `resolved`, with the threads, for the reply.
  Settings echo(Settings resolved = {}) const;

  Recipe recipe;
  int threads = 0;
  std::string speculation = "none";
  Settings files;
};

std::unique_ptr<Stage> open_calibration(const ModelJob& job, Reply& reply);
std::unique_ptr<Stage> open_export(const ModelJob& job, Reply& reply);
std::unique_ptr<Stage> open_reference(const ModelJob& job, Reply& reply);
std::unique_ptr<Stage> open_accuracy(const ModelJob& job, Reply& reply);
std::unique_ptr<Stage> open_timing(const ModelJob& job, const Request& request, Reply& reply);

}  // namespace assay
