#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "assay/backends/backends.h"
#include "assay/exporters/calibration/calibration.h"
#include "assay/exporters/export.h"
#include "assay/harness/worker/model_stages.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

class CalibrationStage : public Stage {
 public:
  explicit CalibrationStage(ModelJob job) : job_(std::move(job)) {}

  Reply measure(const Request& request) override {
    if (request.what != "calibrate") throw unknown_measure(request);
    const auto checkpoint = Checkpoint::open(job_.file("model"));
    CalibrationOptions options{.threads = job_.threads};
    if (!request.tokens.empty() && request.tokens[0] == checkpoint->config().bos)
      options.bos = request.tokens[0];
    const Calibration calibration = calibrate(*checkpoint, request.tokens, options);
    calibration.save(job_.file("calibration"));

    Reply reply;
    for (const auto& [name, statistics] : calibration.values) {
      if (!statistics.max_abs.empty()) reply.ranges[name] = std::ranges::max(statistics.max_abs);
    }
    return reply;
  }

 private:
  ModelJob job_;
};

class ExportStage : public Stage {
 public:
  explicit ExportStage(ModelJob job) : job_(std::move(job)) {}

  Reply measure(const Request& request) override {
    if (request.what != "export") throw unknown_measure(request);
    const Stopwatch stopwatch;
    std::optional<Calibration> calibration;
    if (job_.files.contains("calibration")) calibration = Calibration::load(job_.file("calibration"));
    const ExportResult result = export_program(*Checkpoint::open(job_.file("model")),
                                               {.recipe = job_.recipe,
                                                .calibration = calibration ? &*calibration : nullptr,
                                                .threads = job_.threads},
                                               job_.file("program"));
    const double seconds = stopwatch.seconds();

    for (const std::string& note : result.notes) fmt::print(stderr, "note: {}\n", note);
    return {
        .settings = job_.echo(result.manifest.recipe.settings()),
        .metrics = {{"export_ms", 1000 * seconds}, {"file_bytes", static_cast<double>(result.file_bytes)}}};
  }

 private:
  ModelJob job_;
};

}  // namespace

std::optional<std::string> skip_reason(const Recipe& recipe) {
  const auto backend = std::ranges::find(backends(), recipe.backend, &Backend::name);
  if (backend == backends().end()) return "this build has no back end named " + recipe.backend;
  return backend->unsupported(recipe);
}

std::unique_ptr<Stage> open_calibration(const ModelJob& job, Reply& reply) {
  reply.settings = job.echo();
  return std::make_unique<CalibrationStage>(job);
}

std::unique_ptr<Stage> open_export(const ModelJob& job, Reply& reply) {
  if (const auto reason = skip_reason(job.recipe)) throw Unsupported(*reason);
  reply.settings = job.echo(job.recipe.settings());
  return std::make_unique<ExportStage>(job);
}

}  // namespace assay
