#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "assay/backends/backends.h"
#include "assay/backends/cpu/isa.h"
#include "assay/backends/cpu/limits.h"
#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/installation.h"
#include "assay/harness/matrix/compile.h"
#include "assay/harness/peers/peers.h"
#include "assay/harness/run/noise.h"
#include "assay/harness/run/provenance.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/results/json.h"
#include "assay/results/table.h"
#include "assay/runtime/platform/cpu.h"
#include "assay/runtime/platform/memory.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

/// Past this, a gate needs many launches to see a change the size of its default floor.
constexpr double noisy_launches = 0.05;

/// The same findings for people and for scripts.
class Checkup {
 public:
  void add(const std::string& key, const Json& value, const std::string& title, const std::string& text) {
    json_[Json::json_pointer("/" + key)] = value;
    table_.add({title, text});
  }

  void print(bool json) const { fmt::print("{}", json ? json_text(json_, 2) + '\n' : table_.text()); }

 private:
  Json json_;
  Table table_{{{"Check"}, {"Found"}}};
};

void check_machine(Checkup& checkup) {
  checkup.add("device", local_device(), "Device", local_device());
  checkup.add("os", local_os(), "System", local_os());
  const std::string isa(name_of(chosen_isa()));
  checkup.add("isa", isa, "Instructions", isa);
  checkup.add("threads", default_threads(), "Threads", fmt::format("{} by default", default_threads()));
  checkup.add("memory_bytes", machine_memory(), "Memory", format_bytes(machine_memory()));
  checkup.add("cache", cache_folder().string(), "Cache", cache_folder().string());
}

void check_limits(Checkup& checkup) {
  const MachineLock lock(MachineLock::For::timing);
  const HardwareLimits limits = measure_limits(0);
  checkup.add("limits",
              {{"read_bytes_s", limits.read_bytes},
               {"float_op_s", limits.float_operations},
               {"int8_op_s", limits.int8_operations}},
              "Limits", describe(limits));
}

void check_backends(Checkup& checkup) {
  for (const Backend& backend : backends()) {
    const std::string name(backend.name);
    if (std::ranges::count(peers, backend.name, &Peer::backend) > 0) continue;
    // A back end that is built at all runs plain floats, or else static activations.
    std::optional<std::string> reason = cannot_run({.backend = name});
    if (backend.unsupported({.backend = name})) reason = cannot_run({.backend = name, .qmode = "16a8w"});
    checkup.add("backends/" + name, {{"available", !reason}, {"reason", reason.value_or("")}},
                "Back end " + name, reason.value_or("available"));
  }
  for (const Peer& peer : peers) {
    const std::string name(peer.backend);
    const auto [available, description] = find_peer_build({.settings = {{"backend", name}}});
    checkup.add("backends/" + name, {{"available", available}, {"reason", available ? "" : description}},
                "Back end " + name, description);
  }
}

void check_tool(Checkup& checkup, const std::string& key, const std::string& program,
                const std::string& use) {
  const CommandResult result = run_command({.command = {"/bin/sh", "-c", program + " --version"}});
  const std::string version = result.output.substr(0, result.output.find('\n'));
  checkup.add("tools/" + key, result.succeeded ? Json(version) : Json(), "Tool " + key,
              result.succeeded ? version : fmt::format("missing: install {} {}", program, use));
}

void check_disturbances(Checkup& checkup) {
  std::array<double, 1> load{};
  if (getloadavg(load.data(), 1) == 1) checkup.add("load", load[0], "Load", fmt::format("{:.2f}", load[0]));
  std::string governor;
  if (std::ifstream("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor") >> governor) {
    checkup.add("governor", governor, "Governor",
                governor + (governor == "performance" ? "" : "; `performance` gives steadier timings"));
  }
}

bool check_noise(Checkup& checkup) {
  try {
    const auto [slices, launches] = measure_noise();
    checkup.add(
        "noise", {{"between_slices", slices}, {"between_launches", launches}}, "Noise",
        fmt::format("decode speed varies {:.1f}% between slices and {:.1f}% between launches{}", 100 * slices,
                    100 * launches, launches > noisy_launches ? "; gates will need a longer --budget" : ""));
    return true;
  } catch (const std::exception& error) {
    checkup.add("error", error.what(), "Noise", fmt::format("not measured: {}", error.what()));
    return false;
  }
}

Exit doctor(bool json) {
  Checkup checkup;
  check_machine(checkup);
  check_limits(checkup);
  check_backends(checkup);
  check_tool(checkup, "compiler", matrix_compiler(), "to run your own .cpp matrices");
  check_tool(checkup, "git", "git", "to record commits, gate and bisect");
  check_tool(checkup, "ccache", "ccache", "to make a gate's builds quick");
  check_disturbances(checkup);
  const bool works = check_noise(checkup);
  checkup.print(json);
  return works ? Exit::success : Exit::inconclusive;
}

}  // namespace

Command doctor_command() {
  const auto json = std::make_shared<bool>(false);
  return {.name = "doctor",
          .summary = "Say what this machine can run, and how noisy it is",
          .example = "assay doctor",
          .options = {{"--json", json.get(), "Print JSON"}},
          .run = [json] { return doctor(*json); }};
}

}  // namespace assay
