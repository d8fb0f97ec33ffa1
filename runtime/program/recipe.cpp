#include "assay/runtime/program/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "assay/runtime/error.h"
#include "assay/runtime/number.h"
#include "assay/runtime/program/qmode.h"
#include "assay/runtime/program/recipe_options.h"

namespace assay {
namespace {

constexpr std::array<std::string_view, 4> kv_names{"off", "kv", "kv8", "kv8static"};
constexpr std::array<std::string_view, 4> algorithm_names{"search", "hqq", "rtn", "gptq"};
constexpr std::array<std::string_view, 10> common_keys{"backend",     "qmode",      "group_size", "embedding",
                                                       "kv",          "shapes",     "dtype",      "algorithm",
                                                       "max_context", "max_seq_len"};

constexpr int longest_context = 1 << 20;

int choose(std::string_view key, std::string_view value, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    throw InputError("{} '{}' is not one of {}", key, value, fmt::format("{}", fmt::join(choices, ", ")));
  }
  return static_cast<int>(found - choices.begin());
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

void parse_kv(const std::string& value, Recipe& recipe) {
  choose("kv mode", value,
         std::array<std::string_view, 6>{"off", "kv", "kv8", "kv8static", "prefill", "hybrid"});
  recipe.hybrid = value == "hybrid";
  if (value == "prefill") recipe.kv = KvMode::off;
  if (std::ranges::count(kv_names, value) > 0) recipe.kv = static_cast<KvMode>(choose("", value, kv_names));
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
    parse_kv(value, recipe);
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
  } else if (const RecipeOption* option = find_recipe_option(key)) {
    if (!option->choices.empty()) choose(key, value, option->choices);
    recipe.options[key] = value;
  } else {
    throw InputError("unknown setting '{}'", key);
  }
}

}  // namespace

std::string_view name_of(KvMode mode) { return kv_names.at(static_cast<std::size_t>(mode)); }

Recipe Recipe::parse(const Settings& settings) {
  Recipe recipe;
  for (const auto& [key, value] : settings) apply(recipe, key, value);
  if (settings.contains("kv") && settings.at("kv") == "prefill") recipe.dynamic_shapes = false;
  parse_qmode(recipe.qmode, recipe.group_size);
  if (recipe.max_context > 0 && recipe.max_seq_len > recipe.max_context) {
    throw InputError("a call of {} tokens cannot fit a context of {}", recipe.max_seq_len,
                     recipe.max_context);
  }
  return recipe;
}

bool Recipe::knows(std::string_view key) {
  return std::ranges::count(common_keys, key) > 0 || find_recipe_option(key) != nullptr;
}

Settings Recipe::settings() const {
  Settings settings{{"backend", backend},
                    {"qmode", qmode},
                    {"kv", std::string(hybrid ? "hybrid" : name_of(kv))},
                    {"shapes", dynamic_shapes ? "dynamic" : "static"},
                    {"dtype", std::string(name_of(dtype))}};
  const bool has_groups = parse_qmode(qmode, 32).weights.group > 0;
  if (has_groups) settings["group_size"] = group_size > 0 ? std::to_string(group_size) : "row";
  if (embedding_bits > 0) settings["embedding"] = fmt::format("{},{}", embedding_bits, embedding_group);
  if (embedding_bits > 0 || linear_scheme().quantized()) settings["algorithm"] = algorithm;
  if (max_context > 0) settings["max_context"] = std::to_string(max_context);
  if (max_seq_len > 0) settings["max_seq_len"] = std::to_string(max_seq_len);
  for (const auto& [key, value] : options) {
    const RecipeOption& option = *find_recipe_option(key);
    if (option.heeded(*this) && value != option.usual) settings[key] = value;
  }
  return settings;
}

Scheme Recipe::linear_scheme() const {
  Scheme scheme = parse_qmode(qmode, group_size).weights;
  scheme.float_type = dtype;
  return scheme;
}

int Recipe::static_bits() const { return parse_qmode(qmode, group_size).static_bits; }

std::string Recipe::option(const std::string& key) const {
  if (const auto given = options.find(key); given != options.end()) return given->second;
  const RecipeOption* option = find_recipe_option(key);
  if (option == nullptr) throw std::logic_error("no recipe has the option " + key);
  return std::string(option->usual);
}

bool Recipe::needs_calibration() const {
  const Settings heeded = settings();
  return kv == KvMode::int8_static || static_bits() > 0 || heeded.contains("target_size") ||
         heeded.contains("target_bits") || (algorithm == "gptq" && heeded.contains("algorithm"));
}

}  // namespace assay
