#include "assay/exporters/budget/budget.h"

#include <algorithm>

#include "assay/exporters/budget/allocation.h"
#include "assay/exporters/budget/sensitivity.h"
#include "assay/exporters/budget/target.h"
#include "assay/exporters/quantization/encoder.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

/// The ways to store one matrix.
struct Menu {
  int matrix;
  std::vector<Scheme> asked;
  std::vector<Tensor> lowered;
};

std::vector<Menu> empty_menus(const Manifest& usual) {
  const Schemes pinned = pinned_schemes(usual.graph, usual.recipe);
  const int pinned_table = usual.recipe.embedding_bits > 0 ? usual.graph.nodes.front().tensors[0] : -1;
  std::vector<Menu> menus;
  for (const int matrix : matrices_of(usual.graph)) {
    if (!pinned.contains(matrix) && matrix != pinned_table) menus.push_back({matrix});
  }
  return menus;
}

void offer(Precision precision, const Manifest& usual, const Planner& planner, std::vector<Menu>& menus) {
  Schemes asked;
  for (const Menu& menu : menus) {
    if (const auto scheme = scheme_for(usual.graph, menu.matrix, usual.recipe, precision))
      asked[menu.matrix] = *scheme;
  }
  if (asked.empty()) return;
  Graph graph;
  try {
    graph = planner.plan(asked).graph;
  } catch (const InputError&) {
    return;  // A back end may refuse a group that does not divide this model's rows.
  }
  for (Menu& menu : menus) {
    if (!asked.contains(menu.matrix)) continue;
    menu.asked.push_back(asked[menu.matrix]);
    menu.lowered.push_back(graph.tensors[menu.matrix]);
  }
}

std::vector<Menu> menus_of(const Manifest& usual, const Planner& planner) {
  std::vector<Menu> menus = empty_menus(usual);
  for (int bits = 2; bits <= 8; ++bits) {
    for (const int group : {32, 64, 128, 256, 0}) offer({bits, group}, usual, planner, menus);
  }
  std::erase_if(menus, [](const Menu& menu) { return menu.asked.empty(); });
  return menus;
}

std::vector<Offer> sizes_in(const Menu& menu) {
  std::vector<Offer> offers;
  offers.reserve(menu.lowered.size());
  for (const Tensor& tensor : menu.lowered) offers.push_back({tensor.bytes()});
  return offers;
}

/// KL is taken to grow as the weighted squared error does, which a few of the matrix's rows show.
void expect_losses(const Checkpoint& checkpoint, const Menu& menu, const Sensitivity& sensitivity,
                   std::vector<Offer>& offers, ThreadPool& pool) {
  const Tensor& matrix = menu.lowered.front();
  const std::size_t columns = matrix.columns;
  const int count = std::min(matrix.rows, 32);
  std::vector<float> rows(count * columns);
  for (int i = 0; i < count; ++i)
    checkpoint.read(matrix.name, i * (matrix.rows / count), std::span(rows).subspan(i * columns, columns));
  const std::vector<float> importance = importance_of(matrix, sensitivity.mean_square);

  const auto error_of = [&](const Scheme& scheme) {
    CodeRows codes;
    round_rows(scheme, Algorithm::search, rows, importance, codes);
    const std::vector<float> rounded = values_of(scheme, matrix.columns, codes);
    double total = 1e-30;
    for (std::size_t first = 0; first < rows.size(); first += columns) {
      for (std::size_t i = first; i < first + columns; ++i)
        total += importance[i - first] * (rounded[i] - rows[i]) * (rounded[i] - rows[i]);
    }
    return total;
  };
  const double kl_per_error = sensitivity.kl / error_of(probe_scheme());
  pool.for_each(static_cast<int>(offers.size()),
                [&](int i, int) { offers[i].loss = kl_per_error * error_of(menu.lowered[i].scheme); });
}

}  // namespace

Manifest plan_within_budget(const Checkpoint& checkpoint, const ExportOptions& options,
                            const Planner& planner) {
  Manifest usual = planner.plan({});
  const std::optional<SizeTarget> target = size_target(usual.recipe, usual.graph);
  if (!target) return usual;

  const std::vector<Menu> menus = menus_of(usual, planner);
  std::vector<std::vector<Offer>> offers(menus.size());
  std::ranges::transform(menus, offers.begin(), sizes_in);
  struct Attempt {
    Manifest planned;
    std::uint64_t spent = 0;  ///< On the menus' matrices.
    std::uint64_t bytes = 0;  ///< That count towards the target.
  };
  const auto attempt = [&](std::uint64_t allowance) {
    const std::vector<std::size_t> picks = allocate(offers, allowance);
    Attempt result;
    Schemes chosen;
    for (std::size_t i = 0; i < menus.size(); ++i) {
      chosen[menus[i].matrix] = menus[i].asked[picks[i]];
      result.spent += offers[i][picks[i]].bytes;
    }
    result.planned = planner.plan(chosen);
    result.bytes =
        target->is_of_file ? planner.file_bytes(result.planned) : result.planned.graph.weight_bytes();
    return result;
  };

  Attempt least = attempt(0);
  if (least.bytes > target->bytes) {
    throw InputError("{} allows {} bytes, but the least that {} can make of this model with {} is {}",
                     target->text, target->bytes, usual.recipe.backend, usual.recipe.qmode, least.bytes);
  }
  ThreadPool pool(options.threads);
  const auto found =
      measure_sensitivity(checkpoint, usual.graph, options.calibration->sequences, pool, options.progress);
  for (std::size_t i = 0; i < menus.size(); ++i)
    expect_losses(checkpoint, menus[i], found.at(menus[i].matrix), offers[i], pool);

  // A target's own file may grow faster than the weights do, as when it holds a tied table twice.
  const std::uint64_t room = target->bytes - least.bytes;
  for (std::uint64_t extra = room; extra > 0;) {
    Attempt next = attempt(least.spent + extra);
    if (next.bytes <= target->bytes) return std::move(next.planned);
    const double share = static_cast<double>(room) / static_cast<double>(next.bytes - least.bytes);
    extra =
        static_cast<std::uint64_t>(static_cast<double>(next.spent - least.spent) * std::min(share, 0.999));
  }
  return std::move(least.planned);
}

}  // namespace assay
