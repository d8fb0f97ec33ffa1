#include "assay/harness/run/errand.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/harness/devices/parcel.h"
#include "assay/harness/peers/peers.h"
#include "assay/harness/supervision/command.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// In hexadecimal, which both util-linux's taskset and Android's take.
std::string core_mask(const std::vector<int>& cores) {
  std::vector<int> digits(std::ranges::max(cores) / 4 + 1);
  for (const int core : cores) digits[core / 4] |= 1 << (core % 4);
  std::string mask;
  for (const int digit : digits) mask.insert(0, fmt::format("{:x}", digit));
  return mask;
}

class Dispatch {
 public:
  Dispatch(Device& device, const WorkerBuild& build, const Cell& cell, Request open)
      : device_(device),
        spec_(device.spec()),
        build_(build),
        cell_(cell),
        launch_(build.launch(cell)),
        open_(std::move(open)) {}

  Errand errand() && {
    choose_worker();
    if (!launch_.skipped.empty()) return {launch_, open_};
    place_inputs();
    add_launcher();
    if (const std::vector<int> cores = device_.pinned_cores(cell_.number("threads")); !cores.empty())
      launch_.command.insert(launch_.command.begin(), {"taskset", core_mask(cores)});
    return {device_.reach(launch_), open_};
  }

 private:
  /// The setting that holds the shell line which one of Assay's wrappers runs; else empty.
  std::string wrapped() const { return cell_.is_timed_by_llama_main() ? "llama_main" : cell_.wrapper(); }

  void choose_worker() {
    const bool is_model_worker = wrapped().empty() && cell_.worker.empty() && !is_peer_cell(cell_);
    const bool is_assays = build_.executable.filename().string().starts_with("assay-worker");
    if (!wrapped().empty() || (is_model_worker && is_assays)) {
      use_assay_worker();
    } else if (spec_.is_remote() && is_peer_cell(cell_)) {
      use_peer_worker();
    } else if (spec_.is_remote() && is_model_worker) {
      launch_.command[0] = "." / build_.executable.lexically_relative(build_.directory);
    }
    if (spec_.is_remote()) {
      launch_.directory =
          is_model_worker && is_assays ? "" : device_.place_entries(build_.directory, working_files());
    }
  }

  void use_assay_worker() {
    std::string& program = launch_.command[0];
    // A wrapper runs natively, and the launcher starts what it wraps.
    const bool foreign = wrapped().empty() && !spec_.architecture.empty();
    if (!spec_.worker.empty()) {
      program = spec_.worker;
      return;
    }
    if (const std::string platform = foreign ? "linux-" + spec_.architecture : device_.platform();
        !platform.empty()) {
      program = worker_for(platform, program);
      if (!fs::exists(program)) {
        launch_.skipped = fmt::format(
            "there is no worker for {0}; run scripts/build_device_worker.sh {0}, or name one that the device "
            "has",
            platform);
        return;
      }
    }
    program = build_.fresh_copy ? device_.place_afresh(program) : device_.place(program);
  }

  void use_peer_worker() {
    launch_.command[0] = spec_.python.empty() ? "python3" : spec_.python;
    for (std::string& word : launch_.command) {
      if (word.starts_with(data_folder().string())) word = device_.place(word);
      if (word.starts_with("--threads="))
        word = fmt::format("--threads={}", default_threads(device_.facts().topology));
    }
  }

  /// What the matrix lists; or else all of a commit's build, or the files that a worker's command names.
  std::vector<std::string> working_files() const {
    if (!cell_.files.empty()) return cell_.files;
    if (!build_.directory.empty()) return {"."};
    std::vector<std::string> named = cell_.worker;
    std::erase_if(named, [](const std::string& word) {
      std::error_code not_a_file;
      return !stays_inside(word) || !fs::is_regular_file(word, not_a_file);
    });
    return named;
  }

  void place_inputs() {
    for (auto& [role, path] : open_.files) path = device_.place(path);
    const auto draft = open_.settings.find("speculation");
    if (spec_.is_remote() && draft != open_.settings.end() &&
        fs::is_regular_file(build_.directory / draft->second))
      draft->second = device_.place(build_.directory / draft->second);
  }

  void add_launcher() {
    if (spec_.launcher.empty()) return;
    if (wrapped().empty()) {
      launch_.command.insert(launch_.command.begin(), spec_.launcher.begin(), spec_.launcher.end());
    } else {
      open_.settings[wrapped()].insert(0, shell_line(spec_.launcher) + " ");
    }
  }

  Device& device_;
  const DeviceSpec& spec_;
  const WorkerBuild& build_;
  const Cell& cell_;
  Launch launch_;
  Request open_;
};

}  // namespace

Errand errand_on(Device& device, const WorkerBuild& build, const Cell& cell, Request open) {
  return Dispatch(device, build, cell, std::move(open)).errand();
}

}  // namespace assay
