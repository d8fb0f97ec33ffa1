#pragma once

#include <cmath>
#include <string>

namespace assay {

/// A device's state just after one timing sample. What it does not expose is NaN or empty.
struct Climate {
  double celsius = NAN;   ///< Of the processor's hottest sensor.
  double clock_hz = NAN;  ///< Of the fastest core.
  std::string governor;
  double battery_percent = NAN;
  std::string battery_status;  ///< Such as "Charging".
  bool throttled = false;
  bool repeated = false;   ///< The sample was set aside for that, and taken again.
  bool sustained = false;  ///< It is the state after sustained decode, in which throttling is the point.
};

}  // namespace assay
