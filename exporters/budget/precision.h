#pragma once

#include <map>
#include <optional>
#include <vector>

#include "assay/runtime/program/graph.h"
#include "assay/runtime/program/recipe.h"

namespace assay {

/// By the index of a tensor, a scheme that it has in place of the recipe's, before the back end lowers it.
using Schemes = std::map<int, Scheme>;

struct Precision {
  int bits = 0;   ///< 0 for floats.
  int group = 0;  ///< 0 for the whole row.
};

/// The tensors that have a precision: the embedding table, and the weights of each linear.
std::vector<int> matrices_of(const Graph& graph);

/// The scheme, of the recipe's kind, that gives a matrix this precision. Nothing if the back end has none.
std::optional<Scheme> scheme_for(const Graph& graph, int matrix, const Recipe& recipe, Precision precision);

/// What the recipe's option `precision` says: rules of PATTERN=BITS[,GROUP], of which a later one wins.
/// Throws InputError on a rule that is malformed, matches nothing, or asks for what the back end cannot run.
Schemes pinned_schemes(const Graph& graph, const Recipe& recipe);

}  // namespace assay
