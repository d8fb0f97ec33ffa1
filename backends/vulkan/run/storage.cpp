#include "assay/backends/vulkan/run/storage.h"

#include <algorithm>
#include <cstring>

#include "assay/backends/vulkan/api/uploader.h"
#include "assay/runtime/program/layout.h"

namespace assay::vulkan {
namespace {

std::uint64_t bytes_in(std::uint64_t words) { return words * word_bytes; }

}  // namespace

Storage::Storage(const PlacedGraph& placed, const Weights& weights, int context)
    : placed_(placed),
      context_(context),
      account_{placed.limits.memory_bytes},
      cache_(placed.graph, context, 0, placed.limits.binding_bytes),
      weight_pages_(allocate(placed.layout.pages())) {
  upload_weights(weights);
}

std::vector<Buffer> Storage::allocate(const Pages& pages) {
  std::vector<Buffer> buffers;
  for (const std::uint64_t bytes : pages.sizes()) buffers.emplace_back(account_, bytes, Access::device);
  return buffers;
}

void Storage::upload_weights(const Weights& weights) {
  Uploader uploader(account_, placed_.graph.weight_bytes());
  for (const Stack& stack : placed_.layout.stacks()) {
    const std::uint64_t panel_bytes = PanelLayout(stack.whole).panel_bytes;
    const auto bytes_of = [&](int rows) { return divide_up(rows, PanelLayout::rows) * panel_bytes; };
    for (std::size_t i = 0; i < stack.tensors.size(); ++i) {
      const Tensor& tensor = placed_.graph.tensors[stack.tensors[i]];
      const int first_row = stack.first_rows[i];
      for (const Slab& slab : stack.slabs) {
        const int begin = std::max(first_row, slab.first_row);
        const int end = std::min(first_row + tensor.rows, slab.first_row + slab.rows);
        if (begin >= end) continue;
        uploader.write(weight_pages_[slab.address.page],
                       bytes_in(slab.address.word) + bytes_of(begin - slab.first_row),
                       {weights.data(tensor) + bytes_of(begin - first_row), bytes_of(end - begin)});
      }
      weights.release(tensor);
    }
  }
  uploader.flush();
}

void Storage::reserve_cache(int positions, int kept) {
  if (positions <= cache_.capacity()) return;
  CacheLayout larger(placed_.graph, context_, positions, placed_.limits.binding_bytes);
  std::vector<Buffer> pages = allocate(larger.pages());
  if (kept > 0 && !cache_pages_.empty()) {
    std::vector<Copy> copies;
    for (const auto& [node, segments] : cache_.segments()) {
      for (std::size_t i = 0; i < segments.size(); ++i) {
        const Segment& from = segments[i];
        const Segment& to = larger.segments().at(node)[i];
        copies.push_back(
            {cache_pages_[from.page],
             pages[to.page],
             {bytes_in(from.rows.start), bytes_in(to.rows.start), bytes_in(from.rows.stride) * kept}});
      }
    }
    Commands(copies).run();
  }
  ++generation_;
  cache_ = std::move(larger);
  cache_pages_ = std::move(pages);
}

void Storage::reserve(const Pass& pass, const Schedule& schedule) {
  grow(call_, call_layout(pass.tokens).bytes, Access::host_writes);
  grow(logits_, std::max(pass.logit_rows, 1) * logit_row_bytes(placed_.graph), Access::host_reads);
  if (schedule.value_bytes <= values_.bytes()) return;
  // Staging comes first, so that a failure cannot leave the values without their vectors.
  const auto vectors = std::as_bytes(std::span(placed_.layout.vectors()));
  Uploader uploader(account_, vectors.size());
  grow(values_, schedule.value_bytes, Access::device);
  uploader.write(values_, 0, vectors);
  uploader.flush();
}

void Storage::grow(Buffer& buffer, std::uint64_t bytes, Access access) {
  if (bytes <= buffer.bytes()) return;
  ++generation_;
  buffer = {};  // Makes room first.
  buffer = Buffer(account_, bytes, access);
}

Bindings Storage::bindings_of(const Dispatch& dispatch) const {
  const Buffer& target = dispatch.target == Dispatch::logits ? logits_ : cache_pages_[dispatch.target];
  return {call_.handle(), values_.handle(), weight_pages_[dispatch.weight_page].handle(), target.handle()};
}

CallLayout Storage::call_layout(int tokens) const {
  return {tokens, static_cast<int>(placed_.frequencies.size())};
}

void Storage::write_call(std::span<const Token> tokens, int position) const {
  call_layout(static_cast<int>(tokens.size())).write(tokens, position, placed_.frequencies, call_.data());
}

void Storage::read_logits(Rows rows) const {
  read_rows(logits_, {0, divide_up(logit_row_bytes(placed_.graph), word_bytes)}, rows);
}

Buffer Storage::download_values() {
  Buffer copy(account_, values_.bytes(), Access::host_reads);
  Commands(std::array{Copy{values_, copy, {0, 0, values_.bytes()}}}).run();
  return copy;
}

void read_rows(const Buffer& buffer, View view, Rows rows) {
  for (int row = 0; row < rows.count; ++row) {
    std::memcpy(rows[row].data(), buffer.data() + bytes_in(view.from_row(row).start), rows[row].size_bytes());
  }
}

}  // namespace assay::vulkan
