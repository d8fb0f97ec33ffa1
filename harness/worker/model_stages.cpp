#include "assay/harness/worker/model_stages.h"

#include <charconv>

#include "assay/runtime/error.h"
#include "assay/runtime/platform/cpu.h"

namespace assay {
namespace {

constexpr int max_threads = 1024;

int parse_threads(const std::string& text) {
  int threads = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), threads);
  if (error != std::errc() || *end != '\0' || threads < 1 || threads > max_threads) {
    throw InputError("threads must be from 1 to {}, not {}", max_threads, text);
  }
  return threads;
}

}  // namespace

ModelJob::ModelJob(const Request& request) : files(request.files) {
  Settings settings = request.settings;
  const auto chosen = settings.extract("threads");
  threads = chosen ? parse_threads(chosen.mapped()) : default_threads();
  if (const auto drafter = settings.extract("speculation")) speculation = drafter.mapped();
  recipe = Recipe::parse(settings);
}

const std::string& ModelJob::file(const std::string& role) const {
  const auto found = files.find(role);
  if (found == files.end()) throw InputError("the request names no {} file", role);
  return found->second;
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
