#include "assay/harness/run/worker_build.h"

#include <algorithm>

#include "assay/harness/peers/peers.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace fs = std::filesystem;

Launch WorkerBuild::launch(const Cell& cell) const {
  Launch launch = launch_exporter(cell);
  if (is_peer_cell(cell)) launch.command = peer_command(cell);
  if (cell.is_timed_by_llama_main()) launch.command = {worker_executable(), "llama_main"};
  return launch;
}

Launch WorkerBuild::launch_exporter(const Cell& cell) const {
  Launch launch{.command = cell.worker, .directory = directory, .limits = cell.limits};
  if (!cell.wrapper().empty()) launch.command = {worker_executable(), cell.wrapper()};
  if (is_peer_cell(cell) && !own_export_settings(cell)) launch.command = peer_command(cell);
  if (launch.command.empty()) launch.command = {fs::absolute(executable)};
  if (seconds_left) launch.limits.seconds = std::min(launch.limits.seconds, seconds_left());
  return launch;
}

std::string WorkerBuild::hash(const Cell& cell) const {
  if (is_peer_cell(cell)) {
    return hash_of(peer_worker_hash() + find_peer_build(cell, directory).description +
                   (own_export_settings(cell) ? hash_of_file(executable) : ""));
  }
  std::string content;
  for (const std::string& word : launch(cell).command) {
    std::error_code not_a_file;
    content += fs::is_regular_file(directory / word, not_a_file) ? hash_of_file(directory / word) : word;
    content += '\0';
  }
  if (!cell.device.is_host()) {
    for (const std::string& platform : built_platforms(executable))
      content += hash_of_file(worker_for(platform, executable));
  }
  return hash_of(content);
}

}  // namespace assay
