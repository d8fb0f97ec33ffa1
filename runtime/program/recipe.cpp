#include "assay/runtime/program/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "assay/runtime/error.h"

namespace assay {
namespace {

constexpr std::array<std::string_view, 4> kv_names{"off", "kv", "kv8", "kv8static"};
constexpr std::array<std::string_view, 3> algorithm_names{"search", "hqq", "rtn"};
// Lloyd's optimum for groups of 32 Gaussian weights with searched, signed scales. It is rounded to six bits,
// because AVX2 multiplies those nearly as fast as four.
constexpr std::array<std::int8_t, 16> nonlinear_levels{-32, -25, -20, -16, -12, -9, -6, -3,
                                                       0,   3,   6,   9,   12,  16, 21, 27};

constexpr int longest_context = 1 << 20;

int choose(std::string_view key, std::string_view value, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    throw InputError("{} '{}' is not one of {}", key, value, fmt::format("{}", fmt::join(choices, ", ")));
  }
  return static_cast<int>(found - choices.begin());
}

int parse_number(std::string_view key, std::string_view value, int lowest, int highest) {
  int number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || end != value.data() + value.size() || number < lowest || number > highest) {
    throw InputError("{} '{}' is not a whole number from {} to {}", key, value, lowest, highest);
  }
  return number;
}

int parse_group(std::string_view key, std::string_view value) {
  if (value == "0" || value == "none" || value == "None") return 0;
  const int index = choose(key, value, std::array<std::string_view, 5>{"row", "32", "64", "128", "256"});
  return index == 0 ? 0 : 16 << index;
}

// ExecuTorch's "torchao:" prefix picks its kernels, and changes nothing that we store.
void parse_embedding(std::string_view value, Recipe& recipe) {
  if (value == "none") return;
  if (value.starts_with("torchao:")) value.remove_prefix(value.find(':') + 1);
  const std::size_t comma = value.find(',');
  recipe.embedding_bits = parse_number("embedding bits", value.substr(0, comma), 2, 8);
  if (comma != std::string_view::npos)
    recipe.embedding_group = parse_group("embedding group", value.substr(comma + 1));
}

DType parse_dtype(std::string_view value) {
  const std::array names{name_of(DType::fp32), name_of(DType::fp16), name_of(DType::bf16)};
  return static_cast<DType>(choose("dtype", value, names));
}

Scheme scheme_of(const std::string& qmode, int group) {
  if (qmode == "none") return {};
  if (qmode == "int8") return {.bits = 8};
  if (qmode == "4w") return {.bits = 4, .group = group};
  if (qmode == "8da4w") return {.bits = 4, .group = group, .activation_bits = 8};
  if (qmode == "8da4nl") {
    return {.bits = 4,
            .group = group,
            .levels = {nonlinear_levels.begin(), nonlinear_levels.end()},
            .activation_bits = 8};
  }
  for (int bits = 1; bits <= 8; ++bits) {
    if (qmode == fmt::format("torchao:8da{}w", bits))
      return {.bits = bits, .group = group, .activation_bits = 8};
    if (bits < 8 && qmode == fmt::format("torchao:fpa{}w", bits)) {
      return {.bits = bits, .group = group, .symmetric = false};
    }
  }
  throw InputError(
      "qmode '{}' is not one of none, int8, 8da4w, 8da4nl, 4w, torchao:8da1w to 8da8w, torchao:fpa1w to "
      "fpa7w",
      qmode);
}

void apply(Recipe& recipe, const std::string& key, const std::string& value) {
  if (key == "backend") {
    recipe.backend = value;
  } else if (key == "qmode") {
    recipe.qmode = value;
  } else if (key == "group_size") {
    recipe.group_size = parse_group("group size", value);
  } else if (key == "embedding") {
    parse_embedding(value, recipe);
  } else if (key == "kv") {
    recipe.kv = static_cast<KvMode>(choose("kv mode", value, kv_names));
  } else if (key == "shapes") {
    recipe.dynamic_shapes = choose(key, value, std::array<std::string_view, 2>{"dynamic", "static"}) == 0;
  } else if (key == "dtype") {
    recipe.dtype = parse_dtype(value);
  } else if (key == "algorithm") {
    recipe.algorithm = algorithm_names.at(choose(key, value, algorithm_names));
  } else if (key == "max_context") {
    recipe.max_context = parse_number(key, value, 0, longest_context);
  } else if (key == "max_seq_len") {
    recipe.max_seq_len = parse_number(key, value, 0, longest_context);
  } else {
    throw InputError("unknown setting '{}'", key);
  }
}

}  // namespace

std::string_view name_of(KvMode mode) { return kv_names.at(static_cast<std::size_t>(mode)); }

Recipe Recipe::parse(const Settings& settings) {
  Recipe recipe;
  for (const auto& [key, value] : settings) apply(recipe, key, value);
  scheme_of(recipe.qmode, recipe.group_size);
  if (recipe.max_context > 0 && recipe.max_seq_len > recipe.max_context) {
    throw InputError("a call of {} tokens cannot fit a context of {}", recipe.max_seq_len,
                     recipe.max_context);
  }
  return recipe;
}

Settings Recipe::settings() const {
  Settings settings{{"backend", backend},
                    {"qmode", qmode},
                    {"kv", std::string(name_of(kv))},
                    {"shapes", dynamic_shapes ? "dynamic" : "static"},
                    {"dtype", std::string(name_of(dtype))}};
  const bool has_groups = scheme_of(qmode, 32).group > 0;
  if (has_groups) settings["group_size"] = group_size > 0 ? std::to_string(group_size) : "row";
  if (embedding_bits > 0) settings["embedding"] = fmt::format("{},{}", embedding_bits, embedding_group);
  if (embedding_bits > 0 || linear_scheme().quantized()) settings["algorithm"] = algorithm;
  if (max_context > 0) settings["max_context"] = std::to_string(max_context);
  if (max_seq_len > 0) settings["max_seq_len"] = std::to_string(max_seq_len);
  return settings;
}

Scheme Recipe::linear_scheme() const {
  Scheme scheme = scheme_of(qmode, group_size);
  scheme.float_type = dtype;
  return scheme;
}

}  // namespace assay
