#include "assay/backends/vulkan/plan/cache_layout.h"

#include <algorithm>

#include "assay/backends/cannot_run_here.h"

namespace assay::vulkan {
namespace {

CacheType cache_type_of(const Graph& graph) {
  if (graph.kv == KvMode::int8) return CacheType::int8;
  if (graph.kv == KvMode::int8_static) return CacheType::int8_static;
  // Without a cache, keys and values are still kept from one part of a call to the next.
  return graph.kv == KvMode::off ? CacheType::fp32 : static_cast<CacheType>(graph.kv_type);
}

std::uint32_t words_in_head(CacheType type, int head_dim) {
  const std::size_t element_bytes = type <= CacheType::bf16 ? size_of(static_cast<DType>(type)) : 1;
  return divide_up(head_dim * element_bytes, word_bytes) + (type == CacheType::int8 ? 1 : 0);
}

}  // namespace

CacheLayout::CacheLayout(const Graph& graph, int context, int capacity, std::uint64_t binding_bytes)
    : type_(cache_type_of(graph)), capacity_(capacity), pages_(binding_bytes) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (node.op != Op::attention) continue;
    const std::uint32_t head_words = words_in_head(type_, node.head_dim);
    const std::uint64_t head_bytes = std::uint64_t{2} * head_words * word_bytes;
    const int kv_heads = graph.nodes[node.inputs[1]].width / node.head_dim;
    const auto most_heads =
        static_cast<int>(std::min<std::uint64_t>(binding_bytes / (head_bytes * context), kv_heads));
    if (most_heads == 0) {
      throw CannotRunHere(
          "a context of {} is too long for this GPU; export with --max_context_length {} or less", context,
          binding_bytes / head_bytes);
    }
    for (int first = 0; first < kv_heads; first += most_heads) {
      const int heads = std::min(most_heads, kv_heads - first);
      const Address address = pages_.place(heads * head_bytes * capacity);
      segments_[index].push_back(
          {first, heads, head_words, address.page, {address.word, 2 * heads * head_words}});
    }
  }
}

}  // namespace assay::vulkan
