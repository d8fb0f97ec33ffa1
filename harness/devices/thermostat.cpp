#include "assay/harness/devices/thermostat.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "assay/harness/supervision/interrupt.h"
#include "assay/results/table.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

/// How far below the temperature at which the kernel starts to throttle a sample may begin.
constexpr double headroom_celsius = 10;

/// A sensor that is switched off reads 0 or a huge number.
bool is_plausible(double celsius) { return celsius > 0 && celsius < 150; }

double number(const std::string& text) { return std::atof(text.c_str()); }

std::string sibling(const std::string& file, const char* name) {
  return file.substr(0, file.rfind('/') + 1) + name;
}

bool mentions(const std::string& text, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return text.find(word) != std::string::npos; });
}

/// The folders whose `type` mentions one of the words, each ending in a slash.
std::vector<std::string> folders_of_type(const Fields& survey, const char* kind,
                                         std::initializer_list<const char*> words) {
  std::vector<std::string> folders;
  for (const auto& [file, type] : survey) {
    if (file.ends_with("/type") && mentions(file, {kind}) && mentions(type, words))
      folders.push_back(sibling(file, ""));
  }
  return folders;
}

}  // namespace

Thermostat::Thermostat(const DeviceSpec& device, ReadFiles read)
    : device_(device),
      read_(std::move(read)),
      hot_celsius_(device.cool_celsius > 0 ? device.cool_celsius : HUGE_VAL) {}

/// A phone has some ninety zones, of which some are slow to read, so only the processor's are followed.
void Thermostat::find_zones(const Fields& survey) {
  std::vector<std::string> zones = folders_of_type(
      survey, "thermal_zone", {"cpu", "CPU", "pkg", "soc-", "soc_thermal", "core", "BIG", "MID", "LITTLE"});
  if (zones.empty()) zones = folders_of_type(survey, "thermal_zone", {""});
  for (const std::string& zone : zones) {
    sensors_->push_back(zone + "temp");
    for (const auto& [file, type] : survey) {
      if (!file.starts_with(zone + "trip_point_") || type != "passive" || device_.cool_celsius > 0) continue;
      const auto trip = survey.find(file.substr(0, file.rfind('_')) + "_temp");
      if (trip != survey.end() && is_plausible(number(trip->second) / 1000))
        hot_celsius_ = std::min(hot_celsius_, number(trip->second) / 1000 - headroom_celsius);
    }
  }
}

void Thermostat::find_sensors() {
  const Fields survey =
      read_({"/sys/class/thermal/*/type", "/sys/class/thermal/*/trip_point_*_t*",
             "/sys/class/power_supply/*/type", "/sys/devices/system/cpu/cpufreq/*/scaling_cur_freq",
             "/sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count"});
  sensors_.emplace();
  find_zones(survey);
  for (const std::string& cooler : folders_of_type(survey, "cooling_device", {"cpu", "Processor"}))
    sensors_->push_back(cooler + "cur_state");
  for (const std::string& battery : folders_of_type(survey, "power_supply", {"Battery"}))
    sensors_->insert(sensors_->end(), {battery + "capacity", battery + "status"});
  for (const auto& [file, value] : survey) {
    if (file.ends_with("_count")) sensors_->push_back(file);
    if (file.ends_with("_freq"))
      sensors_->insert(sensors_->end(),
                       {file, sibling(file, "scaling_max_freq"), sibling(file, "scaling_governor")});
  }
}

/// A top clock that was low from the start is its owner's choice, so only a fall counts.
bool Thermostat::shows_throttling(const std::string& file, double value) {
  double& highest = highest_.try_emplace(file, value).first->second;
  const double before = std::exchange(highest, std::max(highest, value));
  if (file.ends_with("/cur_state")) return value > 0;
  if (file.ends_with("/scaling_max_freq")) return value < before;
  return file.ends_with("_count") && value > before;
}

std::optional<Climate> Thermostat::observe() {
  if (!sensors_) find_sensors();
  if (sensors_->empty()) return std::nullopt;
  Climate climate;
  for (const auto& [file, text] : read_(*sensors_)) {
    const double value = number(text);
    if (file.ends_with("/temp") && is_plausible(value / 1000))
      climate.celsius = std::fmax(climate.celsius, value / 1000);
    if (file.ends_with("/scaling_cur_freq")) climate.clock_hz = std::fmax(climate.clock_hz, value * 1000);
    if (file.ends_with("/scaling_governor")) climate.governor = text;
    if (file.ends_with("/capacity")) climate.battery_percent = value;
    if (file.ends_with("/status")) climate.battery_status = text;
    if (shows_throttling(file, value)) climate.throttled = true;
  }
  return climate;
}

bool Thermostat::is_hot(const Climate& climate) const {
  return climate.throttled || climate.celsius > hot_celsius_;
}

void Thermostat::wait_until_cool() {
  constexpr double explain_after = 2;
  const Stopwatch waited;
  for (bool explained = false;; pause_for(0.25)) {
    const Climate climate = observe().value_or(Climate{});
    stays_hot_ = is_hot(climate) && (stays_hot_ || waited.seconds() > device_.patience_seconds);
    if (!is_hot(climate) || stays_hot_) return;
    if (waited.seconds() > explain_after && !std::exchange(explained, true))
      fmt::print(stderr, "waiting up to {:g} s for {} to cool\n", device_.patience_seconds,
                 printable(device_.name));
  }
}

std::optional<Climate> Thermostat::judge_sample() {
  std::optional<Climate> climate = observe();
  if (!climate) return climate;
  throttled_in_a_row_ = climate->throttled ? throttled_in_a_row_ + 1 : 0;
  climate->repeated = climate->throttled && throttled_in_a_row_ <= most_repeats;
  return climate;
}

}  // namespace assay
