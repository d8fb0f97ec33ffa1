#include "assay/backends/vulkan/plan/schedule.h"

#include <algorithm>

#include "assay/backends/vulkan/plan/arena.h"
#include "assay/backends/vulkan/plan/fusion.h"
#include "assay/backends/vulkan/plan/kernels.h"
#include "assay/backends/vulkan/plan/support.h"
#include "assay/runtime/program/layout.h"

namespace assay::vulkan {
namespace {

std::uint32_t quads_in(int floats) { return divide_up(floats, 4); }

class Scheduler {
 public:
  Scheduler(const PlacedGraph& placed, const CacheLayout& cache, const Pass& pass)
      : placed_(placed),
        nodes_(placed.graph.nodes),
        cache_(cache),
        pass_(pass),
        call_(pass.tokens, static_cast<int>(placed.frequencies.size())),
        format_{cache.type(), static_cast<std::uint32_t>(std::max(head_dim_of(placed.graph) / 4, 1))},
        fusion_(placed.graph),
        arena_(placed.layout.vectors().size() / 4),
        values_(nodes_.size()),
        taken_on_(nodes_.size()) {}

  Schedule run() && {
    auto block = placed_.graph.blocks.begin();
    std::vector<std::size_t> block_ends;
    for (const NodeRange step : placed_.plan.steps) {
      add_step(step);
      for (; block != placed_.graph.blocks.end() && block->end <= step.end; ++block) {
        arena_.keep_only(values_[block->end - 1]);
        block_ends.push_back(dispatches_.size());
      }
    }
    return {std::move(dispatches_), block_ends, std::move(values_), arena_.bytes()};
  }

 private:
  void add_step(NodeRange step) {
    const int node = step.begin;
    const Op op = nodes_[node].op;
    if (op == Op::attention) return add_attention(node);
    if (taken_on_[node] || rows(node) == 0) return;
    if (op == Op::linear) return add_linears(step);
    if (op == Op::embedding) return add_embedding(node);
    if (op == Op::rms_norm) return add_norm(node);
    if (op == Op::rope) return add_rope(node);
    add_elementwise(node);
  }

  void add_embedding(int node) {
    const Stack& table = placed_.layout.stack_of(node);
    const View y = place(node);
    for (const Slab& slab : table.slabs) {
      const EmbeddingArguments arguments{{table.whole, slab.address.word},
                                         static_cast<std::uint32_t>(slab.first_row),
                                         static_cast<std::uint32_t>(slab.rows),
                                         quads_in(nodes_[node].width),
                                         CallLayout::ids,
                                         y};
      add(embedding_dispatch(table.whole.scheme, arguments, rows(node))).weight_page = slab.address.page;
    }
  }

  void add_norm(int node) {
    // A tile would repeat the norm for every few rows, where a dispatch of its own costs next to nothing.
    if (pass_.fused && rows(node) <= few_tokens && fusion_.feeds_only_linears(node)) return;
    const int run = placed_.graph.tensors[nodes_[node].tensors[0]].columns;
    add(norm_dispatch({input(node, 0), place(node), placed_.layout.vector_of(node),
                       static_cast<std::uint32_t>(run), nodes_[node].epsilon},
                      nodes_[node].width / run, rows(node)));
  }

  void add_elementwise(int node) {
    add(elementwise_dispatch({input(node, 0), input(node, 1), place(node), quads_in(nodes_[node].width),
                              nodes_[node].op == Op::swiglu},
                             rows(node)));
  }

  void add_rope(int node) {
    if (pass_.fused && fusion_.feeds_only_attention(node)) return;
    const std::array parts{HeadsPart{input(node, 0), place(node), heads(node), true}};
    add(heads_dispatch(format_, call_.turns.from_row(pass_.tokens - rows(node)), parts, rows(node)));
  }

  void add_linears(NodeRange step) {
    const Stack& stack = placed_.layout.stack_of(step.begin);
    LinearWork work{.tokens = static_cast<std::uint32_t>(rows(step.begin)),
                    .bias = placed_.layout.vector_of(step.begin)};
    start_linears(step.begin, work);
    const int target = end_linears(step, stack, work);
    for (const Slab& slab : stack.slabs) {
      LinearWork part = work;
      const std::uint32_t first_quad = slab.first_row / 4;
      if (work.bias != none) part.bias += first_quad;
      part.residual = work.residual.from_word(first_quad);
      part.y = work.y.from_word(first_quad);
      Dispatch& dispatch =
          add(linear_dispatch(stack.whole, slab.address.word, slab.rows, part, format_, placed_.limits));
      dispatch.weight_page = slab.address.page;
      dispatch.target = target;
    }
  }

  void start_linears(int node, LinearWork& work) const {
    int source = nodes_[node].inputs[0];
    if (deferred(source)) {
      work.gain = placed_.layout.vector_of(source);
      work.epsilon = nodes_[source].epsilon;
      source = nodes_[source].inputs[0];
    }
    work.x = last_rows(source, rows(node));
  }

  /// Fuses what follows the linears if it can, and places their result. Returns the dispatch's target.
  int end_linears(NodeRange step, const Stack& stack, LinearWork& work) {
    const int next = step.end;
    const bool may_pair = pass_.fused && stack.slabs.size() == 1;
    if (may_pair && fusion_.ends_in_attention(step) && can_rotate_into_cache(next + 2)) {
      const Segment& segment = cache_.segments().at(next + 2)[0];
      work.ending = Ending::rotated;
      work.y = place(next);
      work.query_heads = heads(next);
      work.kv_heads = segment.heads;
      work.turns = call_.turns;
      work.cache = segment.rows;
      std::fill_n(taken_on_.begin() + next, 3, true);
      return segment.page;
    }
    if (may_pair && fusion_.ends_in_swiglu(step)) {
      work.ending = Ending::gated;
      work.y = place(next);
      taken_on_[next] = true;
    } else if (pass_.fused && fusion_.ends_in_add(step)) {
      work.ending = Ending::added;
      work.residual = input(next, nodes_[next].inputs[0] == step.begin ? 1 : 0);
      work.y = place(next);
      taken_on_[next] = true;
    } else if (next == std::ssize(nodes_)) {
      work.ending = Ending::logits;
      work.y = values_.back() = {0, divide_up(logit_row_bytes(placed_.graph), word_bytes)};
    } else {
      work.y = arena_.place(rows(step.begin), stack.whole.rows);
      for (int i = 0; step.begin + i < next; ++i)
        values_[step.begin + i] = work.y.from_word(stack.first_rows[i] / 4);
    }
    return Dispatch::logits;
  }

  /// A thread of a linear holds a quad from each half of a head, and cannot scale it for int8.
  bool can_rotate_into_cache(int attention) const {
    const auto whole_panels = [&](int node) { return nodes_[node].width % PanelLayout::rows == 0; };
    return format_.cache_type <= CacheType::bf16 && format_.quads % 2 == 0 &&
           cache_.segments().at(attention).size() == 1 &&
           std::ranges::all_of(nodes_[attention].inputs, whole_panels);
  }

  void add_attention(int node) {
    // For an attention, it is the write to the cache that a linear takes on.
    if (!taken_on_[node]) {
      for (const Segment& segment : cache_.segments().at(node)) fill_cache(node, segment);
    }
    if (rows(node) == 0) return;
    place(node);
    for (const Segment& segment : cache_.segments().at(node)) attend(node, segment);
  }

  /// Also applies the RoPEs that were left to it.
  void fill_cache(int node, const Segment& segment) {
    std::vector<HeadsPart> parts;
    for (int plane = 0; plane < 2; ++plane) {
      const int source = nodes_[node].inputs[1 + plane];
      const View x = deferred(source) ? input(source, 0) : values_[source];
      parts.push_back({x.from_word(segment.first_head * format_.quads),
                       segment.rows.from_word(plane * segment.heads * segment.head_words),
                       static_cast<std::uint32_t>(segment.heads), deferred(source), true,
                       scales(node, segment, plane)});
    }
    if (const int q = nodes_[node].inputs[0]; deferred(q))
      parts.push_back({input(q, 0), place(q), heads(q), true});
    add(heads_dispatch(format_, call_.turns, parts, pass_.tokens)).target = segment.page;
  }

  void attend(int node, const Segment& segment) {
    const int tokens = rows(node);
    const std::uint32_t group = heads(node) / heads(nodes_[node].inputs[1]);
    const std::uint32_t query_heads = group * segment.heads;
    const std::uint32_t first_quad = group * segment.first_head * format_.quads;
    const std::uint32_t splits = attention_splits(tokens, pass_.reach);
    const View y = values_[node].from_word(first_quad);
    const View partials =
        splits == 1 ? y : arena_.place(tokens, query_heads * splits * 4 * (format_.quads + 1));
    const AttentionArguments arguments{input(node, 0).from_word(first_quad),
                                       partials,
                                       segment.rows,
                                       static_cast<std::uint32_t>(tokens),
                                       static_cast<std::uint32_t>(pass_.tokens - tokens),
                                       group,
                                       static_cast<std::uint32_t>(segment.heads),
                                       static_cast<std::uint32_t>(pass_.reach),
                                       scales(node, segment, 0),
                                       scales(node, segment, 1)};
    add(attention_dispatch(format_, arguments, splits, placed_.limits)).target = segment.page;
    if (splits > 1) add(merge_dispatch(format_, {partials, y, query_heads}, splits, tokens));
  }

  /// Of a static cache's keys (plane 0) or values.
  std::uint32_t scales(int attention, const Segment& segment, int plane) const {
    const std::uint32_t first = placed_.layout.vector_of(attention);
    if (first == none) return none;
    return first + (plane * heads(nodes_[attention].inputs[1]) + segment.first_head) * format_.quads;
  }

  int rows(int node) const {
    const bool whole = !pass_.fused || nodes_[node].op == Op::embedding || !placed_.plan.values[node].tail;
    return whole && node + 1 < std::ssize(nodes_) ? pass_.tokens : pass_.logit_rows;
  }

  std::uint32_t heads(int node) const { return nodes_[node].width / (4 * format_.quads); }

  /// A norm or RoPE that was left to its reader.
  bool deferred(int node) const { return values_[node].start == none; }

  View last_rows(int node, int count) const { return values_[node].from_row(rows(node) - count); }
  View input(int node, int i) const { return last_rows(nodes_[node].inputs[i], rows(node)); }
  View place(int node) { return values_[node] = arena_.place(rows(node), nodes_[node].width); }
  Dispatch& add(const Dispatch& dispatch) { return dispatches_.emplace_back(dispatch); }

  const PlacedGraph& placed_;
  const std::vector<Node>& nodes_;
  const CacheLayout& cache_;
  Pass pass_;
  CallLayout call_;
  HeadFormat format_;
  Fusion fusion_;
  Arena arena_;
  std::vector<View> values_;
  std::vector<bool> taken_on_;  ///< By an earlier linear.
  std::vector<Dispatch> dispatches_;
};

Plan plan_if_supported(const Graph& graph) {
  require_supported(graph);
  return make_plan(graph, {0, static_cast<int>(graph.nodes.size())});
}

}  // namespace

PlacedGraph::PlacedGraph(const Graph& source, const Weights& weights, const Limits& device_limits)
    : graph(source),
      limits(device_limits),
      plan(plan_if_supported(graph)),
      layout(graph, plan, weights, limits.binding_bytes) {
  const auto rope = std::ranges::find(graph.nodes, Op::rope, &Node::op);
  if (rope == graph.nodes.end()) return;
  const Tensor& tensor = graph.tensors[rope->tensors[0]];
  frequencies.resize(tensor.columns);
  read_row(tensor, weights.data(tensor), 0, frequencies);
}

Schedule make_schedule(const PlacedGraph& placed, const CacheLayout& cache, const Pass& pass) {
  return Scheduler(placed, cache, pass).run();
}

std::uint64_t logit_row_bytes(const Graph& graph) {
  return round_up(graph.vocabulary(), PanelLayout::rows) * sizeof(float);
}

}  // namespace assay::vulkan
