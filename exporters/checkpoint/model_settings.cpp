#include "assay/exporters/checkpoint/model_settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "assay/runtime/platform/file.h"

namespace assay {
namespace {

using nlohmann::json;

constexpr std::size_t max_settings_bytes = std::size_t{1} << 20;
constexpr int max_depth = 32;
constexpr int max_items = 100'000;  // A safetensors header has 14 for each tensor.

std::string shown(const json& value) {
  constexpr std::size_t longest = 80;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

bool is_int(const json& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::trunc(number) && std::abs(number) <= std::numeric_limits<int>::max();
}

template <class T>
T convert(const json& value, std::string_view origin, std::string_view key) {
  const auto expect = [&](bool fits, std::string_view kind) {
    if (!fits) throw InputError("{}: \"{}\" must be {}, not {}", origin, key, kind, shown(value));
  };
  if (std::is_same_v<T, bool>) expect(value.is_boolean(), "true or false");
  if (std::is_same_v<T, int>) expect(is_int(value), "a whole number below 2^31");
  if (std::is_same_v<T, double>) expect(value.is_number(), "a number");
  if (std::is_same_v<T, std::string>) expect(value.is_string(), "a string");
  return value.get<T>();
}

json items_of(const json* value) {
  if (value == nullptr) return json::array();
  return value->is_array() ? *value : json::array({*value});
}

}  // namespace

json parse_json_object(std::string_view text, std::string_view origin) {
  int items = 0;
  const auto within_limits = [&](int depth, json::parse_event_t /*event*/, json& /*value*/) {
    if (depth > max_depth) throw InputError("{}: the JSON is nested more than {} deep", origin, max_depth);
    if (++items > max_items) throw InputError("{}: the JSON has more than {} items", origin, max_items);
    return true;
  };
  try {
    json value = json::parse(text, within_limits);
    if (!value.is_object()) throw InputError("{}: expected a JSON object, found {}", origin, shown(value));
    return value;
  } catch (const json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("{}: not valid JSON: {:.200}", origin, cause.substr(cause.find(' ') + 1));
  }
}

ModelSettings ModelSettings::read(const std::filesystem::path& path) {
  return {read_text(path, max_settings_bytes), path.string()};
}

ModelSettings::ModelSettings(std::string_view text, std::string origin)
    : origin_(std::move(origin)), root_(std::make_shared<json>(parse_json_object(text, origin_))) {}

const json* ModelSettings::lookup(std::string_view key) const {
  const auto member = [](const json& object, std::string_view name) {
    const auto found = object.find(name);
    return found == object.end() || found->is_null() ? nullptr : &*found;
  };
  const std::string_view outer = key.substr(0, key.find('.'));
  asked_.emplace(outer);
  const json* value = member(*root_, outer);
  if (value == nullptr || outer == key) return value;
  if (!value->is_object()) {
    throw InputError("{}: \"{}\" must be an object, not {}", origin_, outer, shown(*value));
  }
  return member(*value, key.substr(outer.size() + 1));
}

template <class T>
std::optional<T> ModelSettings::find(std::initializer_list<std::string_view> spellings) const {
  std::optional<T> result;
  std::string_view source;
  for (const std::string_view key : spellings) {
    const json* stored = lookup(key);
    if (stored == nullptr) continue;
    const T value = convert<T>(*stored, origin_, key);
    if (result && *result != value) {
      throw InputError("{}: \"{}\" is {} but \"{}\" is {}; keep one of them", origin_, source, *result, key,
                       value);
    }
    result = value;
    source = key;
  }
  return result;
}

template <class T>
std::vector<T> ModelSettings::list(std::string_view key) const {
  std::vector<T> values;
  for (const json& item : items_of(lookup(key))) values.push_back(convert<T>(item, origin_, key));
  return values;
}

void ModelSettings::require(std::string_view key, std::string_view implemented) const {
  const json choices = json::parse(implemented);
  for (const json& item : items_of(lookup(key))) {
    if (std::find(choices.begin(), choices.end(), item) != choices.end()) continue;
    const std::string hint = choices.empty() ? "" : fmt::format("; Assay implements {}", implemented);
    throw InputError("{}: \"{}\": {} is not supported{}", origin_, key, shown(item), hint);
  }
}

void ModelSettings::refuse_unknown(std::initializer_list<std::string_view> harmless) const {
  for (const auto& [key, value] : root_->items()) {
    if (value.is_null() || asked_.contains(key) || std::ranges::count(harmless, key) > 0) continue;
    throw InputError("{}: the setting \"{}\" is not supported; remove it if it does not change the model",
                     origin_, key);
  }
}

template std::optional<bool> ModelSettings::find(std::initializer_list<std::string_view>) const;
template std::optional<int> ModelSettings::find(std::initializer_list<std::string_view>) const;
template std::optional<double> ModelSettings::find(std::initializer_list<std::string_view>) const;
template std::optional<std::string> ModelSettings::find(std::initializer_list<std::string_view>) const;
template std::vector<int> ModelSettings::list(std::string_view) const;
template std::vector<std::string> ModelSettings::list(std::string_view) const;

}  // namespace assay
