#include "assay/harness/devices/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <sstream>

#include "assay/results/quantity.h"
#include "assay/runtime/error.h"
#include "assay/runtime/number.h"

namespace assay {
namespace {

constexpr int most_cores = 1024;

/// An emulator that is known by its name is labelled without being asked, so that nobody judges its speed.
void add_launcher_word(DeviceSpec& device, const std::string& word) {
  device.launcher.push_back(word);
  const std::string program = std::filesystem::path(word).filename();
  const bool is_qemu = program.starts_with("qemu-");
  if (device.emulator.empty() && (is_qemu || program == "valgrind" || program == "sde" || program == "sde64"))
    device.emulator = program;
  if (is_qemu && device.architecture.empty())
    device.architecture = program.substr(5, program.find('-', 5) - 5);
}

double positive(const std::string& text, std::string_view unit) {
  const double value = parse_quantity(text, unit);
  if (value <= 0 || value > 0x1p60) throw InputError("it cannot be {}", text);
  return value;
}

using Setter = std::function<void(DeviceSpec&, const std::string&)>;

Setter text(std::string DeviceSpec::* field) {
  return [field](DeviceSpec& device, const std::string& value) { device.*field = value; };
}

Setter seconds(double DeviceSpec::* field) {
  static constexpr double day = 86'400;
  return [field](DeviceSpec& device, const std::string& value) {
    device.*field = std::min(positive(value, "s"), day);
  };
}

const std::map<std::string, Setter>& options() {
  static const std::map<std::string, Setter> setters{
      {"name", [](DeviceSpec& device, const std::string& value) { device.name = device.address = value; }},
      {"ssh", text(&DeviceSpec::ssh)},
      {"adb", text(&DeviceSpec::adb)},
      {"launcher", add_launcher_word},
      {"architecture", text(&DeviceSpec::architecture)},
      {"emulator", text(&DeviceSpec::emulator)},
      {"folder", text(&DeviceSpec::folder)},
      {"limit",
       [](DeviceSpec& device, const std::string& value) {
         device.limit_bytes = static_cast<std::uint64_t>(positive(value, "B"));
       }},
      {"worker", text(&DeviceSpec::worker)},
      {"python", text(&DeviceSpec::python)},
      {"cores", [](DeviceSpec& device, const std::string& value) { device.cores = parse_cores(value); }},
      {"cool_to",
       [](DeviceSpec& device, const std::string& value) { device.cool_celsius = positive(value, ""); }},
      {"timeout", seconds(&DeviceSpec::timeout_seconds)},
      {"patience", seconds(&DeviceSpec::patience_seconds)},
      {"node", text(&DeviceSpec::node)}};
  return setters;
}

}  // namespace

void DeviceSpec::set(const std::string& option, const std::string& value) {
  const auto setter = options().find(option);
  if (setter == options().end()) {
    std::vector<std::string> names;
    for (const auto& [known, unused] : options()) names.push_back(known);
    throw InputError("a device has no option \"{}\"; choose from {}", option, fmt::join(names, ", "));
  }
  try {
    if (value.empty()) throw InputError("it is empty");
    if (value.find_first_of(std::string_view("\n\0", 2)) != std::string::npos)
      throw InputError("it is not one line");
    if (option == "name" && value == DeviceSpec{}.name)
      throw InputError("{} is this machine's, as it is", value);
    setter->second(*this, value);
  } catch (const std::invalid_argument& error) {
    throw InputError("a device's {}: {}", option, error.what());
  }
}

std::string DeviceSpec::fingerprint() const {
  return fmt::format("{:?} {} {:?} {:?} {:?} {:?} {}", name, fmt::join(launcher, "\n"), architecture,
                     emulator, worker, python, fmt::join(cores, ","));
}

DeviceSpec parse_device(const std::string& text) {
  DeviceSpec device;
  if (text == device.name) return device;
  const std::string address = text.substr(0, text.find('?'));
  const std::size_t colon = address.find("://");
  const std::string scheme = colon == std::string::npos ? "" : address.substr(0, colon);
  const std::string place = scheme.empty() ? "" : address.substr(colon + 3);
  if (scheme == "ssh") {
    // ssh itself reads a port only from the URI form, which in turn refuses some aliases.
    device.set("ssh", place.find(':') == std::string::npos ? place : address);
  } else if (scheme == "adb") {
    device.set("adb", place);
  } else if (scheme == "qemu") {
    for (const std::string& word : {std::string("qemu-aarch64"), std::string("-cpu"), place})
      device.set("launcher", word);
  } else {
    throw InputError(
        "there is no device named {}; give local, ssh://HOST, adb://SERIAL, qemu://CPU, or one that the "
        "matrix declares",
        text);
  }
  device.set("name", address);

  std::istringstream query(text.substr(std::min(address.size() + 1, text.size())));
  for (std::string pair; std::getline(query, pair, '&');) {
    const std::size_t equals = pair.find('=');
    device.set(pair.substr(0, equals), equals == std::string::npos ? "" : pair.substr(equals + 1));
  }
  device.address = text;
  return device;
}

std::vector<int> parse_cores(std::string_view text) {
  std::vector<int> cores;
  std::istringstream list{std::string(text)};
  for (std::string range; std::getline(list, range, ',');) {
    const std::size_t dash = range.find('-');
    const int first = parse_number("a core", range.substr(0, dash), 0, most_cores - 1);
    const int last = dash == std::string::npos
                         ? first
                         : parse_number("a core", range.substr(dash + 1), first, most_cores - 1);
    for (int core = first; core <= last; ++core) {
      if (std::ranges::count(cores, core) == 0) cores.push_back(core);
    }
  }
  return cores;
}

}  // namespace assay
