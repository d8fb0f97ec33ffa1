#include "assay/backends/vulkan/plan/arena.h"

#include <algorithm>

#include "assay/runtime/program/layout.h"

namespace assay::vulkan {
namespace {

constexpr std::uint32_t chunk_words = PanelLayout::chunk_columns / 4;

}  // namespace

View Arena::place(int rows, int width) {
  const std::uint32_t stride = divide_up(width, PanelLayout::chunk_columns) * chunk_words;
  const std::uint64_t words = std::uint64_t{stride} * rows;
  auto slot =
      std::ranges::find_if(slots_, [&](const Slot& free) { return !free.used && free.words == words; });
  if (slot == slots_.end()) {
    slot = slots_.insert(slot, {end_, words});
    end_ += words;
  }
  slot->used = true;
  return {static_cast<std::uint32_t>(slot->start), stride};
}

void Arena::keep_only(View kept) {
  for (Slot& slot : slots_) slot.used = kept.start >= slot.start && kept.start < slot.start + slot.words;
}

// A linear reads whole chunks, even of a value that is only the end of a slot's rows.
std::uint64_t Arena::bytes() const { return (end_ + chunk_words) * word_bytes; }

}  // namespace assay::vulkan
