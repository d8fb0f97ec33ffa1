#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/graph.h"

// What each version of iOS can run. No other file knows a version's number.
namespace assay::mil {

enum class Feature : std::uint8_t {
  fp16,
  fp16_edges,  ///< Inputs and outputs in fp16, and not only what lies between them.
  int8_weights,
  int8_activations,
  grouped_weights,
  int4_weights,
  stateful_cache,
};

using Features = std::set<Feature>;

struct Ios {
  int version;
  int macos;
  int specification;  ///< Of the model's format.
  std::string_view opset;
  Features features;                         ///< Those that it adds.
  std::vector<std::string_view> operations;  ///< Likewise, with parameters as "operation.parameter".

  bool has(Feature feature) const;

  /// False too for a name that no version lists.
  bool has(std::string_view operation) const;
};

/// What a recipe uses, whatever the model.
Features features_of(const Recipe& recipe);

/// Also what the graph's tensors use, which may each have a precision of their own.
Features features_of(const Recipe& recipe, const Graph& graph);

/// The version that the recipe names, or else the lowest with all the features. Throws InputError, naming
/// those that it lacks, when the named one is too low.
const Ios& choose_ios(const Recipe& recipe, const Features& features);

/// For people, such as "iOS 16 or macOS 13, the lowest with 8-bit weights".
std::string describe(const Ios& ios, const Features& features);

}  // namespace assay::mil
