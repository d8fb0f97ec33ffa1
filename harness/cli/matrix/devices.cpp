#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/harness/devices/device.h"
#include "assay/results/json.h"
#include "assay/results/table.h"

namespace assay {
namespace {

using Json = nlohmann::ordered_json;

struct DevicesFlags {
  std::string matrix;
  std::vector<std::string> devices;
  bool json = false;
};

Json probe(Device& device) {
  const DeviceTurn turn = device.take_turn(MachineLock::For::work);
  const DeviceFacts& facts = device.facts();
  std::vector<int> cores;
  cores.reserve(facts.topology.cores.size());
  for (const Core& core : facts.topology.cores) cores.push_back(core.id);
  const std::string& architecture = device.spec().architecture;
  const Climate climate = device.thermostat().observe().value_or(Climate{});
  return {{"device", device.spec().name},
          {"os", facts.os},
          {"architecture", facts.architecture},
          {"processor", facts.processor},
          {"cores", cores},
          {"pinned_cores", device.pinned_cores(0)},
          {"memory_bytes", facts.memory_bytes},
          {"gpu", facts.gpu},
          {"emulator", device.emulator()},
          {"worker_platform", architecture.empty() ? device.platform() : "linux-" + architecture},
          {"celsius", climate.celsius},
          {"clock_hz", climate.clock_hz},
          {"governor", climate.governor},
          {"battery_percent", climate.battery_percent},
          {"features", facts.features}};
}

void print_fields(const Json& found) {
  for (const auto& [key, value] : found.items()) {
    const std::string text = value.is_string()       ? value.get<std::string>()
                             : key == "memory_bytes" ? format_value(value.get<double>(), "B")
                                                     : value.dump();
    if (!text.empty() && text != "null" && text != "[]") fmt::print("{:<17}{}\n", key, printable(text));
  }
  fmt::print("\n");
}

Exit devices(const DevicesFlags& flags) {
  Matrix matrix;
  if (flags.matrix.empty()) {
    matrix.cells = choose_devices(std::vector<Cell>(1), flags.devices);
  } else {
    matrix = load_matrix(flags.matrix, {.devices = flags.devices});
  }
  Json list = Json::array();
  Exit status = Exit::success;
  for (const DeviceSpec& spec : matrix.devices()) {
    try {
      list.push_back(probe(*open_device(spec)));
    } catch (const DeviceFault& fault) {
      list.push_back({{"device", spec.name}, {"error", fault.what()}});
      status = Exit::inconclusive;
    }
    if (!flags.json) print_fields(list.back());
  }
  if (flags.json) fmt::print("{}\n", json_text(list, 2));
  return status;
}

}  // namespace

Command devices_command() {
  const auto flags = std::make_shared<DevicesFlags>();
  return {.name = "devices",
          .summary = "Probe a matrix's devices, or those given",
          .example = "assay devices --device ssh://board --device adb://R5CT10",
          .options = {{"MATRIX", &flags->matrix, matrix_help},
                      device_option(flags->devices),
                      {"--json", &flags->json, "Print JSON"}},
          .run = [flags] { return devices(*flags); }};
}

}  // namespace assay
