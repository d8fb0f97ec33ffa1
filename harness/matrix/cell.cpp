#include "assay/harness/matrix/cell.h"

#include <algorithm>

#include "assay/runtime/number.h"

namespace assay {
namespace {

/// Settings that the harness acts on itself.
constexpr const char* harness_keys[] = {
    "model",   "worker", "text",  "calibration_file", "calibration_tokens", "prompt",   "generate", "depth",
    "windows", "window", "steps", "sustain",          "llama_main",         "tokenizer"};

}  // namespace

std::string Cell::setting(const std::string& key, const std::string& absent) const {
  const auto found = settings.find(key);
  return found == settings.end() ? absent : found->second;
}

int Cell::number(const std::string& key) const {
  return parse_number("a cell's " + key, setting(key, "0"), 0, max_cell_number);
}

bool Cell::is_advisory(std::string_view metric) const {
  return std::ranges::find(advisory, metric) != advisory.end();
}

std::string Cell::wrapper() const {
  for (const char* key : {"command", "google_benchmark"}) {
    if (worker.empty() && settings.contains(key)) return key;
  }
  return "";
}

Workload Cell::workload() const {
  return {.prompt = number("prompt"),
          .generate = number("generate"),
          .depth = number("depth"),
          .windows = number("windows"),
          .window = number("window"),
          .steps = number("steps")};
}

Settings Cell::worker_settings() const {
  Settings told = settings;
  told.erase("worker");
  if (const std::string key = wrapper(); !key.empty()) {
    // The other axes have already been written into the line.
    std::erase_if(told, [&](const auto& entry) { return entry.first != key && entry.first != "benchmark"; });
  }
  if (!has_model()) return told;

  for (const char* key : harness_keys) told.erase(key);
  const Workload work = workload();
  if (const int context = std::max(work.window, work.depth + work.prompt + work.generate); context > 0) {
    told.emplace("max_context", std::to_string(context));
  }
  return told;
}

Recipe Cell::recipe() const {
  Settings told = worker_settings();
  std::erase_if(told, [](const auto& entry) { return !Recipe::knows(entry.first); });
  return Recipe::parse(told);
}

std::vector<DeviceSpec> Matrix::devices() const {
  std::vector<DeviceSpec> distinct;
  for (const Cell& cell : cells) {
    if (std::ranges::count(distinct, cell.device) == 0) distinct.push_back(cell.device);
  }
  return distinct;
}

}  // namespace assay
