#include "assay/harness/cli/matrix/reproduction.h"

#include <nlohmann/json.hpp>

#include <filesystem>

#include "assay/harness/installation.h"
#include "assay/harness/peers/peers.h"
#include "assay/harness/run/diagnosis.h"
#include "assay/harness/supervision/command.h"
#include "assay/results/json.h"
#include "assay/runtime/program/recipe_options.h"

namespace assay {
namespace {

std::string flag(const std::string& name, const std::string& value) {
  return value.empty() ? "" : " " + name + " " + shell_word(value);
}

/// A regular expression that is found in `name` and no other.
std::string exactly(const std::string& name) {
  std::string pattern = "^";
  for (const char character : name) {
    if (std::string_view("\\^$.|?*+()[]{}").find(character) != std::string_view::npos) pattern += '\\';
    pattern += character;
  }
  return pattern + "$";
}

std::string run_line(const std::string& matrix) { return "assay run " + shell_word(matrix); }

}  // namespace

std::string remember_command(const std::string& matrix, const MatrixOptions& options) {
  const std::string line = run_line(matrix) + flag("--model", options.model) + flag("--text", options.text) +
                           flag("--calibration_file", options.calibration_file);
  return json_text(nlohmann::json{{"command", line}});
}

std::string run_command_for(const RunRecord& run, const CellRecord& cell) {
  const auto detail = nlohmann::json::parse(run.detail, nullptr, false);
  const auto line = detail.find("command");
  return (line != detail.end() && line->is_string() ? line->get<std::string>() : run_line(run.matrix)) +
         flag("--device", diagnosis_of(cell).device) + flag("--filter", exactly(cell.name));
}

std::string export_command_for(const CellRecord& record) {
  Cell cell{.settings = record.settings};
  if (!cell.has_model() || cell.settings.contains("worker") || peer_of_program(cell)) return "";
  if (is_peer_cell(cell)) {
    const std::optional<Settings> own = own_export_settings(cell);
    if (!own) return "";
    for (const auto& [key, value] : *own) cell.settings[key] = value;
  }

  constexpr std::pair<const char*, const char*> flags[] = {
      {"model", "--checkpoint"},    {"backend", "--backend"}, {"qmode", "-qmode"},
      {"group_size", "-G"},         {"kv", "--kv_mode"},      {"dtype", "-d"},
      {"algorithm", "--algorithm"}, {"embedding", "-E"},      {"calibration_tokens", "--calibration_tokens"}};
  std::string line = "assay export";
  for (const auto& [key, name] : flags) line += flag(name, cell.setting(key));
  for (const RecipeOption& option : recipe_options()) {
    const std::string key(option.key);
    line += flag("--" + key, cell.setting(key));
  }
  if (cell.is_calibrated()) {
    line += flag("--calibration_file",
                 cell.setting("calibration_file", data_folder() / "bundled/calibration.txt"));
  }
  return line + (cell.setting("shapes") == "static" ? " --disable_dynamic_shape" : "");
}

}  // namespace assay
