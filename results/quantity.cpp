#include "assay/results/quantity.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <stdexcept>

#include "assay/results/table.h"

namespace assay {
namespace {

/// How many of `unit` make one `written`.
std::optional<double> factor(std::string_view written, std::string_view unit) {
  static const std::map<std::string, double> bytes{{"b", 1},        {"kb", 1e3},     {"mb", 1e6},
                                                   {"gb", 1e9},     {"tb", 1e12},    {"kib", 0x1p10},
                                                   {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  if (written.empty() || written == unit) return 1;
  if (const auto size = bytes.find(boost::to_lower_copy(std::string(written)));
      unit == "B" && size != bytes.end())
    return size->second;
  if (unit == "ratio" && written == "%") return 0.01;
  if (nanoseconds_in(unit) && nanoseconds_in(written))
    return *nanoseconds_in(written) / *nanoseconds_in(unit);
  return std::nullopt;
}

}  // namespace

double parse_quantity(std::string_view text, std::string_view unit) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  std::string_view written(end, text.end());
  if (written.starts_with(' ')) written.remove_prefix(1);
  const std::optional<double> scale = factor(written, unit);
  if (error == std::errc() && scale && std::isfinite(number) && number >= 0) return number * *scale;
  const char* example = unit == "B" ? "1.5GiB or 200MB" : nanoseconds_in(unit) ? "250ms or 2s" : "0.5";
  throw std::invalid_argument(fmt::format("'{}' is not a value such as {}", text, example));
}

std::uint64_t parse_bytes(std::string_view text) {
  return static_cast<std::uint64_t>(std::min(parse_quantity(text, "B"), 0x1p60));
}

}  // namespace assay
