#include "assay/exporters/budget/precision.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "assay/backends/backends.h"
#include "assay/runtime/error.h"
#include "assay/runtime/number.h"
#include "assay/runtime/program/qmode.h"

namespace assay {
namespace {

bool is_supported(const Recipe& recipe) { return !find_backend(recipe.backend).unsupported(recipe); }

bool holds_matrix(const Node& node) { return node.op == Op::embedding || node.op == Op::linear; }

/// Back ends speak of qmodes, so this looks for one with such weights and the recipe's activations.
std::optional<Scheme> linear_scheme_for(const Recipe& recipe, Precision precision) {
  const Scheme usual = recipe.linear_scheme();
  std::vector<std::string> names = qmode_names();
  names.insert(names.begin(), recipe.qmode);
  for (const std::string& name : names) {
    Recipe other = recipe;
    other.qmode = name;
    other.group_size = precision.group;
    Scheme scheme = other.linear_scheme();
    const bool is_akin = other.static_bits() == recipe.static_bits() &&
                         (scheme.activation_bits == usual.activation_bits || !scheme.quantized());
    if (is_akin && scheme.bits == precision.bits && scheme.group == precision.group && is_supported(other))
      return scheme;
  }
  return std::nullopt;
}

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(' ');
  return first == text.npos ? "" : std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

struct Rule {
  std::string text;
  std::string pattern;
  int bits = 0;
  std::vector<int> groups;  ///< To try in turn.

  /// A pattern stands for whole parts of a name, so that "layers.1" leaves layer 10 alone.
  bool matches(const Node& node) const {
    return fnmatch(fmt::format("*.{}.*", pattern).c_str(), fmt::format(".{}.weight.", node.name).c_str(),
                   0) == 0;
  }
};

Rule parse_rule(const std::string& text, const Recipe& recipe) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw InputError("precision '{}' is not PATTERN=BITS[,GROUP]", text);
  const std::size_t comma = std::min(text.find(',', equals), text.size());
  Rule rule{text, trimmed(text.substr(0, equals)), 0, {0}};
  const std::string bits = trimmed(text.substr(equals + 1, comma - equals - 1));
  if (bits != "float") rule.bits = parse_number(fmt::format("the bits of precision '{}'", text), bits, 1, 8);
  if (comma < text.size()) {
    rule.groups = {Recipe::parse({{"group_size", trimmed(text.substr(comma + 1))}}).group_size};
  } else if (rule.bits > 0) {
    rule.groups = {recipe.linear_scheme().group, 0, recipe.group_size};
  }
  return rule;
}

std::string offered(const Graph& graph, int matrix, const Recipe& recipe) {
  std::vector<std::string> choices;
  for (int bits = 1; bits <= 8; ++bits) {
    const bool by_group = scheme_for(graph, matrix, recipe, {bits, 32}).has_value();
    const bool by_row = scheme_for(graph, matrix, recipe, {bits, 0}).has_value();
    if (by_group || by_row)
      choices.push_back(fmt::format("{}{}", bits, !by_group ? " by row" : !by_row ? " in groups" : ""));
  }
  return fmt::format("{}", fmt::join(choices, ", "));
}

Scheme scheme_by_rule(const Graph& graph, int matrix, const Recipe& recipe, const Rule& rule) {
  for (const int group : rule.groups) {
    if (const auto scheme = scheme_for(graph, matrix, recipe, {rule.bits, group})) return *scheme;
  }
  throw InputError("precision '{}': with {}, {} cannot run '{}' so; its bits can be {}", rule.text,
                   recipe.qmode, recipe.backend, graph.tensors[matrix].name, offered(graph, matrix, recipe));
}

}  // namespace

std::vector<int> matrices_of(const Graph& graph) {
  std::set<int> matrices;
  for (const Node& node : graph.nodes) {
    if (holds_matrix(node)) matrices.insert(node.tensors[0]);
  }
  return {matrices.begin(), matrices.end()};
}

std::optional<Scheme> scheme_for(const Graph& graph, int matrix, const Recipe& recipe, Precision precision) {
  if (matrix != graph.nodes.front().tensors[0]) return linear_scheme_for(recipe, precision);
  Recipe other = recipe;
  other.embedding_bits = precision.bits;
  other.embedding_group = precision.group;
  if (precision.bits == 1 || !is_supported(other)) return std::nullopt;
  const bool tied = std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return node.op == Op::linear && node.tensors[0] == matrix; });
  if (tied) return linear_scheme_for(recipe, precision);
  return Scheme{.bits = precision.bits, .group = precision.group, .float_type = recipe.dtype};
}

Schemes pinned_schemes(const Graph& graph, const Recipe& recipe) {
  Schemes schemes;
  const std::string rules = recipe.option("precision");
  for (const auto part : std::views::split(rules, ';')) {
    const std::string text = trimmed({part.begin(), part.end()});
    if (text.empty()) continue;
    const Rule rule = parse_rule(text, recipe);
    bool matched = false;
    for (const Node& node : graph.nodes) {
      if (!holds_matrix(node) || !rule.matches(node)) continue;
      schemes[node.tensors[0]] = scheme_by_rule(graph, node.tensors[0], recipe, rule);
      matched = true;
    }
    if (!matched) {
      throw InputError(
          "precision '{}' matches no weights. A pattern is whole parts of a name, with * ? and [] as in a "
          "shell, such "
          "as down_proj, layers.[0-3].mlp, embed_tokens or lm_head",
          text);
    }
  }
  return schemes;
}

}  // namespace assay
