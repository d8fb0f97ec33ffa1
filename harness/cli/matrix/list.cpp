#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/run/forecast.h"
#include "assay/results/json.h"
#include "assay/results/table.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct ListFlags {
  std::string matrix;
  MatrixOptions options;
  bool json = false;
};

void list_matrices(bool json) {
  Json list = Json::array();
  Table table({{"Matrix"}, {"Cells", Align::right}, {"Models"}});
  for (const std::string& name : builtin_matrices()) {
    const Matrix matrix = load_matrix(name);
    std::vector<std::string> models;
    for (const Cell& cell : matrix.cells) {
      if (cell.has_model() && std::ranges::count(models, cell.setting("model")) == 0) {
        models.push_back(cell.setting("model"));
      }
    }
    list.push_back({{"matrix", name}, {"cells", matrix.cells.size()}, {"models", models}});
    table.add({name, std::to_string(matrix.cells.size()), fmt::to_string(fmt::join(models, ", "))});
  }
  fmt::print("{}", json ? json_text(list, 2) + '\n' : table.text());
}

Json cell_json(const Cell& cell, const Forecast& forecast) {
  Json expectations = Json::array();
  for (const auto& [metric, at_most, bound] : cell.expectations) {
    expectations.push_back({{"metric", metric}, {at_most ? "at_most" : "at_least", bound}});
  }
  return {{"cell", cell.name},
          {"device", cell.device.name},
          {"settings", cell.settings},
          {"skipped", forecast.skipped.empty() ? Json() : Json(forecast.skipped)},
          {"estimated_bytes", forecast.bytes == 0 ? Json() : Json(forecast.bytes)},
          {"memory_cap_bytes", cell.limits.memory_bytes == 0 ? Json() : Json(cell.limits.memory_bytes)},
          {"deadline_seconds", cell.limits.seconds},
          {"expectations", expectations},
          {"advisory", cell.advisory}};
}

void list_cells(const Matrix& matrix, bool json) {
  Forecaster forecaster;
  Json list = Json::array();
  Table table({{"Cell"}, {"Memory", Align::right}, {"Note"}});
  int skipped = 0;
  for (const Cell& cell : matrix.cells) {
    const Forecast forecast = forecaster.forecast(cell);
    skipped += forecast.skipped.empty() ? 0 : 1;
    list.push_back(cell_json(cell, forecast));
    table.add({cell.device.is_host() ? cell.name : cell.device.name + "/" + cell.name,
               forecast.bytes > 0 ? format_bytes(forecast.bytes) : "",
               forecast.skipped.empty() ? forecast.note : "skipped: " + forecast.skipped});
  }
  if (json) return fmt::print("{}\n", json_text(list, 2));
  fmt::print("{}\n{} to run, {} skipped. Memory is the program's weights and its KV cache when full.\n",
             table.text(), std::ssize(matrix.cells) - skipped, skipped);
}

}  // namespace

Command list_command() {
  const auto flags = std::make_shared<ListFlags>();
  return {.name = "list",
          .summary = "List the matrices, or one's cells with skip reasons and estimated memory",
          .example = "assay list nightly --filter 8da4w",
          .options = with_matrix_options(flags->options, {{"MATRIX", &flags->matrix, matrix_help},
                                                          {"--json", &flags->json, "Print JSON"}}),
          .run = [flags] {
            if (flags->matrix.empty()) {
              list_matrices(flags->json);
            } else {
              list_cells(load_matrix(flags->matrix, flags->options), flags->json);
            }
            return Exit::success;
          }};
}

}  // namespace assay
