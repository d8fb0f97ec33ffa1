#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/devices/climate.h"
#include "assay/harness/devices/facts.h"
#include "assay/harness/devices/spec.h"

namespace assay {

/// Keeps a device's heat out of its timings. On a device without sensors it costs nothing.
class Thermostat {
 public:
  /// Gives the first line of each file that matches one of the shell patterns.
  using ReadFiles = std::function<Fields(const std::vector<std::string>& patterns)>;

  /// After this many throttled samples in a row, that is the device's usual state, and they are kept.
  static constexpr int most_repeats = 3;

  Thermostat(const DeviceSpec& device, ReadFiles read);

  /// Waits while the device is hot or throttled. One that outlasts the device's patience is not waited for
  /// again until it has been seen cool.
  void wait_until_cool();

  /// The state now, and whether the sample that has just ended must be repeated. Nothing without sensors.
  std::optional<Climate> judge_sample();

  /// The same, for a sample that is meant to heat the device.
  std::optional<Climate> observe();

 private:
  void find_sensors();
  void find_zones(const Fields& survey);
  bool is_hot(const Climate& climate) const;
  bool shows_throttling(const std::string& file, double value);

  const DeviceSpec& device_;
  ReadFiles read_;
  std::optional<std::vector<std::string>> sensors_;
  double hot_celsius_;
  std::map<std::string, double> highest_;  ///< Of each file's values so far.
  bool stays_hot_ = false;
  int throttled_in_a_row_ = 0;
};

}  // namespace assay
