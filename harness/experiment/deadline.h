#pragma once

#include <chrono>
#include <string>

namespace assay {

/// When work must stop; by default, never.
class Deadline {
 public:
  Deadline() = default;
  explicit Deadline(double seconds_from_now);

  /// Reads a time from now such as "90", "45s", "10m" or "1h30m"; empty means never. Throws InputError.
  static Deadline parse(const std::string& text);

  bool is_set() const { return at_ != Clock::time_point::max(); }
  bool passed() const { return Clock::now() >= at_; }

  /// Never more than a year, so that it can serve as any timeout.
  double seconds_left() const;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point at_ = Clock::time_point::max();
};

}  // namespace assay
