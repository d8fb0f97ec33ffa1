#include "assay/harness/run/forecast.h"

#include "assay/backends/backends.h"
#include "assay/exporters/export.h"
#include "assay/harness/models/locate.h"
#include "assay/harness/models/random_shape.h"
#include "assay/harness/peers/peers.h"
#include "assay/harness/worker/model_stages.h"

namespace assay {
namespace {

std::optional<ModelConfig> present_config(const std::string& model) {
  constexpr std::string_view random = "random:";
  if (model.starts_with(random)) return parse_random_shape(model.substr(random.size()));
  const auto path = locate_present_model(model);
  return path ? std::optional(Checkpoint::open(*path)->config()) : std::nullopt;
}

}  // namespace

Forecast Forecaster::forecast(const Cell& cell) {
  if (!cell.has_model() || !cell.worker.empty()) return {};
  if (is_peer_cell(cell) && cell.runs_elsewhere()) return {};
  if (is_peer_cell(cell)) {
    const PeerBuild build = find_peer_build(cell);
    if (cell.setting("backend") == "coreml" && !peer_of_program(cell)) {
      if (const auto reason = skip_reason(cell.recipe())) return {.skipped = *reason};
    }
    return build.available ? Forecast{.note = "run by " + build.description}
                           : Forecast{.skipped = build.description};
  }
  if (const auto reason = skip_reason(cell.recipe())) return {.skipped = *reason};
  if (const auto reason = cannot_run(cell.recipe());
      reason && !cell.runs_elsewhere() && (cell.is_scored() || cell.is_timed()))
    return {.skipped = *reason};

  const std::string model = cell.setting("model");
  if (!configs_.contains(model)) configs_[model] = present_config(model);
  if (!configs_[model]) return {.note = "the model is not downloaded yet"};

  const Manifest plan = plan_export(*configs_[model], cell.recipe());
  if (!cell.is_scored() && !cell.is_timed())
    return {.bytes = plan.graph.weight_bytes(), .note = "export only"};
  return {.bytes = plan.graph.weight_bytes() + plan.graph.cache_bytes_per_token() * plan.recipe.max_context};
}

}  // namespace assay
