#include "assay/harness/worker/model_stages.h"

#include "assay/backends/backends.h"
#include "assay/backends/cannot_run_here.h"
#include "assay/backends/cpu/thread_pool.h"
#include "assay/runtime/error.h"
#include "assay/runtime/number.h"
#include "assay/runtime/platform/cpu.h"

namespace assay {

ModelJob::ModelJob(const Request& request) : files(request.files) {
  Settings settings = request.settings;
  const auto chosen = settings.extract("threads");
  threads =
      chosen ? parse_number("threads", chosen.mapped(), 1, ThreadPool::most_threads) : default_threads();
  if (const auto drafter = settings.extract("speculation")) speculation = drafter.mapped();
  recipe = Recipe::parse(settings);
}

const std::string& ModelJob::file(const std::string& role) const {
  const auto found = files.find(role);
  if (found == files.end()) throw InputError("the request names no {} file", role);
  return found->second;
}

Session ModelJob::open_program(Reply& reply) const {
  auto program = std::make_shared<const Program>(file("program"));
  if (const auto reason = cannot_run(program->recipe())) throw Unsupported(*reason);
  try {
    Session session(program, find_backend(program->recipe().backend), threads);
    reply.settings = echo(program->recipe().settings());
    const EngineReport report = session.engine().report();
    reply.emulator = report.emulator;
    if (!report.gpu.empty()) reply.accelerator = fmt::format("{} with driver {}", report.gpu, report.driver);
    return session;
  } catch (const CannotRunHere& reason) {
    throw Unsupported(reason.what());
  }
}

Settings ModelJob::echo(Settings resolved) const {
  resolved["threads"] = std::to_string(threads);
  if (speculation != "none") resolved["speculation"] = speculation;
  return resolved;
}

std::unique_ptr<Stage> open_model_stage(const Request& request, Reply& reply) {
  const ModelJob job(request);
  if (request.stage == "calibrate") return open_calibration(job, reply);
  if (request.stage == "reference") return open_reference(job, reply);
  if (request.stage == "export") return open_export(job, reply);
  if (request.stage == "accuracy") return open_accuracy(job, reply);
  if (request.stage == "timing") return open_timing(job, request, reply);
  throw InputError("unknown stage \"{}\"", request.stage);
}

}  // namespace assay
