#include "assay/results/quantity.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <map>
#include <stdexcept>

#include "assay/results/table.h"

namespace assay {
namespace {

/// How many of `unit` make one `written`.
std::optional<double> factor(std::string_view written, std::string_view unit) {
  static const std::map<std::string_view, double> bytes{{"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
                                                        {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
  if (written.empty() || written == unit) return 1;
  if (unit == "B" && bytes.contains(written)) return bytes.at(written);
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

}  // namespace assay
