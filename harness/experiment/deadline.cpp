#include "assay/harness/experiment/deadline.h"

#include <algorithm>
#include <charconv>

#include "assay/runtime/error.h"

namespace assay {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double year = 365.0 * 24 * 3600;

}  // namespace

Deadline::Deadline(double seconds_from_now)
    : at_(Clock::now() +
          std::chrono::duration_cast<Clock::duration>(Seconds(std::min(seconds_from_now, year)))) {}

Deadline Deadline::parse(const std::string& text) {
  if (text.empty()) return {};
  double seconds = 0;
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at < end;) {
    double count = 0;
    const auto [unit, error] = std::from_chars(at, end, count, std::chars_format::fixed);
    const bool bare = at == text.data() && unit == end;
    const double scale = bare || *unit == 's' ? 1 : *unit == 'm' ? 60 : *unit == 'h' ? 3600 : 0;
    if (error != std::errc() || !(count >= 0) || scale == 0) {
      throw InputError("'{}' is not a length of time; write 45s, 10m or 1h30m", text);
    }
    seconds += count * scale;
    at = unit + 1;
  }
  return Deadline(seconds);
}

double Deadline::seconds_left() const { return std::clamp(Seconds(at_ - Clock::now()).count(), 0.0, year); }

}  // namespace assay
