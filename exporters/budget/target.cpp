#include "assay/exporters/budget/target.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>

#include "assay/runtime/error.h"

namespace assay {
namespace {

/// A positive number, and what follows it in lower case. The number is 0 when there is none.
std::pair<double, std::string> split_quantity(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  std::string unit = end;
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return {number > 0 ? number : 0, unit};
}

std::uint64_t parse_size(const std::string& text) {
  static const std::map<std::string, double> units{{"", 1},         {"b", 1},       {"kb", 1e3},
                                                   {"mb", 1e6},     {"gb", 1e9},    {"kib", 0x1p10},
                                                   {"mib", 0x1p20}, {"gib", 0x1p30}};
  const auto [number, unit] = split_quantity(text);
  if (number == 0 || !units.contains(unit) || number * units.at(unit) > 0x1p50) {
    throw InputError("target_size '{}' is not a size such as 90MB, 1.5GB or 512MiB", text);
  }
  return static_cast<std::uint64_t>(number * units.at(unit));
}

std::uint64_t bytes_at(const std::string& bits_text, const Graph& graph) {
  const auto [bits, unit] = split_quantity(bits_text);
  if (bits == 0 || bits > 32 || !unit.empty())
    throw InputError("target_bits '{}' is not a number of bits such as 4.5", bits_text);
  double weights = 0;
  for (const Tensor& tensor : graph.tensors) weights += static_cast<double>(tensor.elements());
  return static_cast<std::uint64_t>(weights * bits / 8);
}

}  // namespace

std::optional<SizeTarget> size_target(const Recipe& recipe, const Graph& graph) {
  const std::string size = recipe.option("target_size");
  const std::string bits = recipe.option("target_bits");
  if (!size.empty() && !bits.empty()) throw InputError("give target_size or target_bits, not both");
  if (!size.empty()) return SizeTarget{"target_size " + size, parse_size(size), true};
  if (!bits.empty()) return SizeTarget{"target_bits " + bits, bytes_at(bits, graph), false};
  return std::nullopt;
}

}  // namespace assay
