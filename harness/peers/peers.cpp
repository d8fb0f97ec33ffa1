#include "assay/harness/peers/peers.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "assay/backends/coreml/coreml.h"
#include "assay/harness/installation.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/cache_folder.h"
#include "assay/runtime/platform/cpu.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

fs::path worker_folder() { return data_folder() / "peer_worker"; }

bool is_coreml(const Cell& cell) { return cell.setting("backend") == coreml_backend.name; }

std::string installer_for(const Cell& cell) {
  return is_coreml(cell) ? "scripts/install_coreml.sh" : "scripts/install_peer.sh " + cell.setting("backend");
}

fs::path installed_python(const Cell& cell) {
  const fs::path tools = tools_folder();
  return tools.empty() ? tools : tools / (is_coreml(cell) ? "coreml" : "venv") / "bin/python";
}

/// A build is a Python environment, except one of llama.cpp, which needs Python only for its converter.
fs::path python_for(const Cell& cell) {
  if (const fs::path build = cell.setting("build");
      !build.empty() && cell.setting("backend") != "llama.cpp") {
    return build / "bin/python";
  }
  const fs::path installed = installed_python(cell);
  return fs::exists(installed) ? installed : "python3";
}

}  // namespace

bool is_peer_cell(const Cell& cell) {
  return cell.has_model() && cell.worker.empty() &&
         std::ranges::count(peers, cell.setting("backend"), &Peer::backend) > 0;
}

std::optional<Settings> own_export_settings(const Cell& cell) {
  if (!is_peer_cell(cell)) return std::nullopt;
  Settings settings = cell.worker_settings();
  settings.erase("build");
  if (is_coreml(cell)) return settings;
  if (cell.setting("exporter") != "assay") return std::nullopt;
  settings.erase("exporter");
  settings["backend"] = "xnnpack";
  settings["container"] = "pte";
  return settings;
}

std::optional<Peer> peer_of_program(const Cell& cell) {
  const std::string model = cell.setting("model");
  for (const Peer& peer : peers) {
    if (cell.worker.empty() && model.ends_with(peer.extension)) return peer;
  }
  return std::nullopt;
}

std::vector<std::string> peer_command(const Cell& cell) {
  // With -B, Python writes nothing into the installation.
  return {python_for(cell),
          "-B",
          worker_folder(),
          cell.setting("backend"),
          "--build=" + cell.setting("build"),
          fmt::format("--threads={}", default_threads())};
}

PeerBuild find_peer_build(const Cell& cell, const fs::path& directory) {
  if (const auto absence = coreml_backend.unsupported({}); absence && is_coreml(cell))
    return {.description = *absence};
  Launch launch{.command = peer_command(cell), .directory = directory};
  launch.command.emplace_back("--describe");
  const CommandResult result = run_command(launch);
  if (result.succeeded) return {.available = true, .description = last_line(result.output)};

  const std::string cause = result.log.empty() ? result.ending : last_line(result.log);
  if (!cell.setting("build").empty()) return {.description = cause};
  return {.description = fmt::format("{}; run {}", cause, installer_for(cell))};
}

std::string peer_worker_hash() {
  std::set<std::string> hashes;
  for (const fs::directory_entry& file : fs::directory_iterator(worker_folder())) {
    if (file.is_regular_file()) hashes.insert(hash_of_file(file));
  }
  std::string content;
  for (const std::string& hash : hashes) content += hash;
  return hash_of(content);
}

}  // namespace assay
