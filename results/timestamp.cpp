#include "assay/results/timestamp.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <ctime>
#include <optional>
#include <stdexcept>

namespace assay {
namespace {

/// Later than any real time in seconds, and earlier than any in milliseconds.
constexpr double latest_time = 1e11;

std::optional<UnixTime> parse_seconds(std::string_view text) {
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds, std::chars_format::fixed);
  if (error != std::errc() || end != text.end() || !(seconds >= 0 && seconds < latest_time)) return {};
  return static_cast<UnixTime>(seconds);
}

std::optional<UnixTime> parse_iso(std::string text) {
  constexpr std::size_t date_length = 10;
  if (text.size() > date_length && text[date_length] == 'T') text[date_length] = ' ';
  if (text.ends_with(" UTC")) text.resize(text.size() - 4);
  if (const std::size_t dot = text.find('.', date_length); dot != std::string::npos) {
    text.erase(dot, text.find_first_not_of("0123456789", dot + 1) - dot);
  }
  for (const char* format :
       {"%F %T %z", "%F %T", "%F %R %z", "%F %R", "%F", "%Y/%m/%d %T", "%Y/%m/%d-%T", "%Y/%m/%d"}) {
    std::tm parts{};
    const char* end = strptime(text.c_str(), format, &parts);
    if (end == nullptr || *end != '\0' || parts.tm_year < 70) continue;
    const long zone = parts.tm_gmtoff;
    const int day = parts.tm_mday;
    const UnixTime time = timegm(&parts);
    // timegm turns 30 February into 2 March.
    if (parts.tm_mday == day) return time - zone;
  }
  return {};
}

std::string print(UnixTime time, const char* format) {
  const std::time_t seconds = time;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace

UnixTime unix_now() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

UnixTime parse_time(std::string_view text) {
  if (const auto time = parse_seconds(text)) return *time;
  if (const auto time = parse_iso(std::string(text))) return *time;
  throw std::invalid_argument(fmt::format(
      "'{:.40}' is not a time; write Unix seconds, or ISO 8601 such as 2027-01-31 or 2027-01-31T04:05:06Z",
      text));
}

std::string format_time(UnixTime time) { return print(time, "%F %R"); }
std::string iso_time(UnixTime time) { return print(time, "%FT%TZ"); }

}  // namespace assay
