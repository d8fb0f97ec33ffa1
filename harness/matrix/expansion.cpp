#include "assay/harness/matrix/expansion.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "assay/exporters/calibration/calibration.h"
#include "assay/harness/peers/peers.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/error.h"
#include "assay/runtime/program/recipe_options.h"

namespace assay {
namespace {

/// For a recipe that needs calibration, in a table that gives no number.
constexpr int default_calibration_tokens = 512;

void erase_if_equal(Settings& settings, const std::string& key, const std::string& value) {
  if (const auto found = settings.find(key); found != settings.end() && found->second == value) {
    settings.erase(found);
  }
}

void collapse_recipe(Cell& cell) {
  const Recipe recipe = cell.recipe();
  const Settings meaningful = recipe.settings();
  for (const char* key : {"group_size", "embedding", "shapes", "algorithm"}) {
    if (!meaningful.contains(key)) cell.settings.erase(key);
  }
  for (const RecipeOption& option : recipe_options()) {
    const std::string key(option.key);
    if (cell.worker.empty() && !meaningful.contains(key)) cell.settings.erase(key);
  }
  // Beside the five main axes, a default is left out, so that a new axis does not break any cell's history.
  erase_if_equal(cell.settings, "embedding", "none");
  erase_if_equal(cell.settings, "shapes", "dynamic");
  erase_if_equal(cell.settings, "algorithm", Recipe{}.algorithm);
  erase_if_equal(cell.settings, "exporter", "export_llama");
  if (cell.worker.empty() && recipe.backend != "executorch") cell.settings.erase("exporter");
  if (cell.number("threads") == 0) cell.settings.erase("threads");

  int tokens = cell.number("calibration_tokens");
  if (recipe.needs_calibration()) {
    if (tokens == 0) tokens = default_calibration_tokens;
  } else if (!recipe.linear_scheme().quantized() && recipe.embedding_bits == 0) {
    tokens = 0;
  }
  if (tokens > 0 && tokens < min_calibration_tokens) {
    throw InputError("calibration needs at least {} tokens, not {}", min_calibration_tokens, tokens);
  }
  cell.settings["calibration_tokens"] = std::to_string(tokens);
  if (tokens == 0) cell.settings.erase("calibration_file");
}

/// A finished program has its recipe already. Only llama.cpp chooses its cache on loading.
void collapse_program(Cell& cell, const Peer& peer) {
  cell.settings["backend"] = peer.backend;
  for (const char* key : {"qmode", "group_size", "dtype", "embedding", "shapes", "algorithm", "format",
                          "exporter", "calibration_tokens", "calibration_file"}) {
    cell.settings.erase(key);
  }
  if (peer.backend != "llama.cpp") cell.settings.erase("kv");
  if (!cell.settings.contains("checkpoint")) cell.settings["windows"] = "0";
}

void collapse_workload(Cell& cell) {
  Settings& settings = cell.settings;
  if (cell.is_timed_by_llama_main()) settings["windows"] = "0";  // It gives no logits.
  if (!cell.is_timed()) settings["generate"] = settings["depth"] = "0";
  if (!cell.is_scored()) settings["window"] = settings["steps"] = "0";
  if (!cell.is_scored() && !cell.is_timed()) settings.erase("text");
  if (cell.workload().generate == 0 || cell.setting("speculation") == "none") settings.erase("speculation");
  if (cell.workload().generate == 0) settings["sustain"] = "0";
  // Without a cache, a step is the same call as a prefill.
  if (cell.setting("kv") == "off") settings["steps"] = "0";

  const Workload work = cell.workload();
  if (cell.is_scored() && (work.window < 2 || work.steps >= work.window)) {
    throw InputError("a workload's window ({}) must be 2 or more, and longer than its steps ({})",
                     work.window, work.steps);
  }
  if (static_cast<std::int64_t>(work.windows) * work.window > max_cell_number) {
    throw InputError("a workload may score at most {} tokens", max_cell_number);
  }
  for (const char* key :
       {"calibration_tokens", "prompt", "generate", "depth", "windows", "window", "steps", "sustain"}) {
    erase_if_equal(settings, key, "0");
  }
}

/// Replaces each {axis} in a wrapped shell line with its value, as one word.
void fill_in_axes(Cell& cell) {
  std::string& line = cell.settings[cell.wrapper()];
  for (std::size_t open = 0; (open = line.find('{', open)) != std::string::npos;) {
    const std::size_t close = line.find('}', open);
    if (close == std::string::npos) break;
    const std::string key = line.substr(open + 1, close - open - 1);
    if (!cell.settings.contains(key)) {
      ++open;
      continue;
    }
    const std::string word = shell_word(cell.setting(key));
    line.replace(open, close - open + 1, word);
    open += word.size();
  }
}

/// "org/name", "./name/" and "name" all give "name".
std::string short_name(const std::string& model) {
  const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

/// Builds a name from settings, each of which is used once.
class NameBuilder {
 public:
  explicit NameBuilder(Settings settings) : unused_(std::move(settings)) {}

  void add(const std::string& part) {
    if (!part.empty()) parts_.push_back(part);
  }

  void take(const std::string& key, const std::string& prefix = "") {
    if (const auto entry = unused_.extract(key)) add(prefix + entry.mapped());
  }

  void omit(std::initializer_list<const char*> keys) {
    for (const char* key : keys) unused_.erase(key);
  }

  void take_the_rest() {
    for (const auto& [key, value] : unused_) add(fmt::format("{}={}", key, value));
  }

  std::string name() const { return fmt::to_string(fmt::join(parts_, "/")); }

 private:
  Settings unused_;
  std::vector<std::string> parts_;
};

std::string name_of_model_cell(const Declaration& declared, const std::string& model_name) {
  NameBuilder name(declared.cell.settings);
  name.take("worker");
  name.add(model_name);
  name.take("backend");
  name.take("qmode");
  name.take("group_size", declared.cell.setting("group_size") == "row" ? "" : "g");
  name.take("kv", declared.cell.setting("kv") == "off" ? "kv" : "");
  name.take("dtype");
  name.take("embedding", "e");
  name.take("shapes");
  name.take("algorithm");
  name.take("calibration_tokens", "cal");
  name.take("threads", "t");
  name.omit({"model", "text", "calibration_file", "prompt", "generate", "depth", "windows", "window", "steps",
             "sustain", "tokenizer"});
  name.take_the_rest();
  name.add(declared.label);
  return name.name();
}

std::string name_of_other_cell(const Declaration& declared) {
  NameBuilder name(declared.cell.settings);
  name.take("worker");
  name.add(declared.label);
  name.take("benchmark");
  if (const std::string wrapper = declared.cell.wrapper(); !wrapper.empty()) name.omit({wrapper.c_str()});
  name.take_the_rest();
  return name.name();
}

void merge_into(Cell& kept, const Cell& twin) {
  for (const Expectation& expectation : twin.expectations) {
    if (std::ranges::count(kept.expectations, expectation) == 0) kept.expectations.push_back(expectation);
  }
  std::erase_if(kept.advisory, [&](const std::string& metric) { return !twin.is_advisory(metric); });
  std::uint64_t& cap = kept.limits.memory_bytes;
  if (cap == 0 || (twin.limits.memory_bytes > 0 && twin.limits.memory_bytes < cap))
    cap = twin.limits.memory_bytes;
  kept.limits.seconds = std::min(kept.limits.seconds, twin.limits.seconds);
  kept.samples = std::max(kept.samples, twin.samples);
}

}  // namespace

std::vector<Cell> expand(std::vector<Declaration> declarations) {
  std::map<std::string, std::set<std::string>> models_by_short_name;
  for (auto& [cell, label] : declarations) {
    if (cell.has_model()) {
      collapse_recipe(cell);
      if (const auto peer = peer_of_program(cell)) collapse_program(cell, *peer);
      collapse_workload(cell);
      models_by_short_name[short_name(cell.setting("model"))].insert(cell.setting("model"));
    } else if (!cell.wrapper().empty()) {
      fill_in_axes(cell);
    }
  }
  const auto model_name = [&](const std::string& model) {
    return models_by_short_name[short_name(model)].size() == 1 ? short_name(model) : model;
  };

  std::vector<Cell> cells;
  std::map<std::pair<std::string, Settings>, std::size_t> index_by_settings;
  std::set<std::pair<std::string, std::string>> names;
  std::map<std::string, DeviceSpec> devices;
  for (Declaration& declared : declarations) {
    Cell& cell = declared.cell;
    const std::string& device = cell.device.name;
    if (devices.emplace(device, cell.device).first->second != cell.device)
      throw InputError("two different devices are named {}", device);
    if (const auto [twin, is_new] = index_by_settings.emplace(std::pair(device, cell.settings), cells.size());
        !is_new) {
      if (cells[twin->second].worker != cell.worker) {
        throw InputError("two different workers are named {}", cell.setting("worker"));
      }
      merge_into(cells[twin->second], cell);
      continue;
    }
    cell.name = cell.has_model() ? name_of_model_cell(declared, model_name(cell.setting("model")))
                                 : name_of_other_cell(declared);
    if (cell.name.empty()) throw InputError("a worker or command needs a name");
    if (!names.emplace(device, cell.name).second) {
      throw InputError("two different cells are named {}; give each workload or command its own name",
                       cell.name);
    }
    cells.push_back(std::move(cell));
  }
  return cells;
}

}  // namespace assay
