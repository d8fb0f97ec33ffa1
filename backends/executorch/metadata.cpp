#include "assay/backends/executorch/metadata.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <optional>

namespace assay::pte {
namespace {

using Json = nlohmann::json;
using Facts = std::map<std::string, std::vector<Value>>;

Facts facts_of(const Manifest& manifest) {
  const Recipe& recipe = manifest.recipe;
  const auto integer = [](std::int64_t number) { return std::vector<Value>{number}; };
  const bool has_cache = recipe.kv != KvMode::off;
  Facts facts{// With static shapes the runner feeds one token at a time, and takes a shorter limit for a
              // sliding window.
              {"get_max_seq_len", integer(recipe.dynamic_shapes ? recipe.max_seq_len : recipe.max_context)},
              {"get_max_context_len", integer(recipe.max_context)},
              {"get_n_layers", integer(std::ranges::count(manifest.graph.nodes, Op::attention, &Node::op))},
              {"get_vocab_size", integer(manifest.graph.vocabulary())},
              {"use_kv_cache", {has_cache}},
              {"use_sdpa_with_kv_cache", {has_cache}},
              {"enable_dynamic_shape", {recipe.dynamic_shapes}}};
  if (manifest.bos) facts["get_bos_id"] = integer(*manifest.bos);
  for (const Token id : manifest.eos) facts["get_eos_ids"].emplace_back(std::int64_t{id});
  return facts;
}

/// Nothing unless it is a number, a boolean, a string, or a list of those.
std::optional<std::vector<Value>> values_of(const Json& given) {
  if (given.is_object() || given.is_null()) return std::nullopt;
  std::vector<Value> values;
  // Iterating over a scalar gives that scalar.
  for (const Json& item : given) {
    if (item.is_boolean()) {
      values.emplace_back(item.get<bool>());
    } else if (item.is_string()) {
      values.emplace_back(item.get<std::string>());
    } else if (item.is_number_float()) {
      values.emplace_back(item.get<double>());
    } else if (item.is_number() && !(item.is_number_unsigned() && item.get<std::int64_t>() < 0)) {
      values.emplace_back(item.get<std::int64_t>());
    } else {
      return std::nullopt;
    }
  }
  return values;
}

}  // namespace

std::vector<Method> metadata_methods(const Manifest& manifest, std::vector<std::string>& notes) {
  Facts facts = facts_of(manifest);
  const Json given = manifest.metadata.empty() ? Json::object() : Json::parse(manifest.metadata);
  for (const auto& [key, value] : given.items()) {
    // The manifest holds these already, with the model's own stop ids.
    if (key == "get_bos_id" || key == "get_eos_ids") continue;
    const bool runs_the_model = key == "forward" || key == "prefill" || key == "decode";
    if (auto values = values_of(value); values && !runs_the_model) {
      facts[key] = std::move(*values);
    } else {
      notes.push_back(fmt::format("ExecuTorch will not see the metadata's '{}': {}", key,
                                  runs_the_model ? "its runners call that method to run the model"
                                                 : "a method gives only numbers, booleans and strings"));
    }
  }

  std::vector<Method> methods;
  for (const auto& [name, values] : facts) {
    Method& method = methods.emplace_back(Method{.name = name});
    for (const Value& value : values) method.outputs.push_back(method.add(value));
  }
  return methods;
}

}  // namespace assay::pte
