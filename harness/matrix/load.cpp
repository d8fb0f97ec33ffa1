#include "assay/harness/matrix/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "assay/harness/installation.h"
#include "assay/harness/matrix/compile.h"
#include "assay/harness/matrix/expansion.h"
#include "assay/harness/matrix/name_filter.h"
#include "assay/results/metric.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/spelling.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Holds what each program in configs/ printed when Assay was built.
fs::path builtin_folder() { return data_folder() / "matrices"; }

bool is_source_file(const fs::path& matrix) {
  return matrix.extension() == ".cpp" || matrix.extension() == ".cc" || matrix.extension() == ".cxx";
}

std::string read_builtin(const std::string& name) {
  const std::vector<std::string> names = builtin_matrices();
  if (std::ranges::count(names, name) == 0) {
    throw InputError("there is no matrix named {}: give a .cpp file or one of {}{}", name,
                     fmt::join(names, ", "), did_you_mean(name, names));
  }
  return read_file(builtin_folder() / (name + ".cells"));
}

bool is_accuracy(const Expectation& expectation) {
  const Metric* metric = find_metric(expectation.metric);
  return metric != nullptr && (metric->aspect == Aspect::accuracy || metric->aspect == Aspect::agreement);
}

/// "./llama/" and "llama" are one folder, and must share one history.
std::string plain_spelling(const std::string& model) {
  std::error_code not_a_path;
  return fs::is_directory(model, not_a_path)
             ? (fs::path(model) / "").lexically_normal().parent_path().string()
             : model;
}

/// A built-in matrix's numbers were found on its own model and text, and mean nothing on others. A user's
/// matrix may well be written for what the command line gives, so its numbers stay. Returns whether any was
/// dropped.
bool apply(const MatrixOptions& options, bool builtin, Cell& cell) {
  const auto replace = [&](const char* key, const std::string& value) {
    return !value.empty() && std::exchange(cell.settings[key], value) != value;
  };
  const bool new_model = !cell.setting("model").starts_with("random:") && replace("model", options.model);
  replace("model", plain_spelling(cell.setting("model")));
  const bool new_text = replace("text", options.text);
  const bool new_calibration = replace("calibration_file", options.calibration_file);
  if (!builtin) return false;

  if (new_model) cell.limits = {};
  return std::erase_if(cell.expectations, [&](const Expectation& expectation) {
           return new_model || ((new_text || new_calibration) && is_accuracy(expectation));
         }) > 0;
}

void keep_matching(std::vector<Cell>& cells, const std::string& filter) {
  const std::string example = cells.front().name;
  const NameFilter matches = name_filter(filter);
  std::erase_if(cells, [&](const Cell& cell) { return !matches(cell.name); });
  if (cells.empty())
    throw InputError("--filter {} matches no cell; their names are like {}", filter, example);
}

}  // namespace

std::vector<Cell> choose_devices(const std::vector<Cell>& cells, const std::vector<std::string>& devices) {
  if (devices.empty()) return cells;
  std::vector<Cell> chosen;
  std::map<std::string, std::string> given;
  for (const std::string& text : devices) {
    const auto own = std::ranges::find(cells, text, [](const Cell& cell) { return cell.device.name; });
    const DeviceSpec device = own != cells.end() ? own->device : parse_device(text);
    const auto [earlier, is_new] = given.emplace(device.name, text);
    if (earlier->second != text) throw InputError("two different devices are named {}", device.name);
    std::set<Settings> taken;
    for (Cell cell : cells) {
      if (!is_new || (own != cells.end() && cell.device != device) || !taken.insert(cell.settings).second)
        continue;
      cell.device = device;
      chosen.push_back(std::move(cell));
    }
  }
  return chosen;
}

std::vector<std::string> builtin_matrices() {
  std::vector<std::string> names;
  for (const fs::directory_entry& file : fs::directory_iterator(builtin_folder())) {
    if (file.path().extension() == ".cells") names.push_back(file.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

Matrix load_matrix(const std::string& matrix, const MatrixOptions& options) {
  const bool builtin = !is_source_file(matrix);
  const std::string printed = builtin ? read_builtin(matrix) : compile_and_print(matrix);

  Matrix loaded{.name = fs::path(matrix).stem()};
  bool dropped = false;
  try {
    std::vector<Declaration> declarations = parse_declarations(printed);
    for (auto& [cell, label] : declarations) dropped |= cell.has_model() && apply(options, builtin, cell);
    loaded.cells = expand(std::move(declarations));
  } catch (const InputError& error) {
    throw InputError("{}: {}", matrix, error.what());
  }
  if (loaded.cells.empty()) throw InputError("{}: the matrix has no cells; main() must call print()", matrix);
  loaded.cells = choose_devices(loaded.cells, options.devices);
  keep_matching(loaded.cells, options.filter);
  if (dropped) fmt::print(stderr, "note: what {} expects of its own model and text is not checked\n", matrix);
  return loaded;
}

}  // namespace assay
