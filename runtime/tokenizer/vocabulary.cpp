#include "assay/runtime/tokenizer/vocabulary.h"

#include <algorithm>
#include <utility>

#include "assay/runtime/error.h"

namespace assay {

void Vocabulary::add(std::string_view text, std::int64_t id) {
  if (id < 0 || id >= max_size) throw InputError("token id {} is outside 0 to {}", id, max_size - 1);
  if (id >= size()) places_.resize(id + 1);
  if (places_[id].size > 0) throw InputError("two tokens have the id {}", id);
  places_[id] = {static_cast<std::uint32_t>(bytes_.size()), static_cast<std::uint32_t>(text.size())};
  bytes_ += text;

  const std::uint64_t key = key_of(text);
  Slot& slot = slots_[slot_of(text, key)];
  if (slot.id == no_token) ++count_;
  slot = {key, static_cast<Token>(id)};
  reserve(count_);
}

void Vocabulary::reserve(std::size_t count) {
  const std::size_t needed = std::min<std::size_t>(count, max_size) * 3 / 2;
  if (needed < slots_.size()) return;
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(std::bit_ceil(needed + 1)))) {
    if (slot.id != no_token) slots_[slot_of((*this)[slot.id], slot.key)] = slot;
  }
}

}  // namespace assay
