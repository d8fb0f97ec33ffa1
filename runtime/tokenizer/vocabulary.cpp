#include "assay/runtime/tokenizer/vocabulary.h"

#include <utility>

#include "assay/runtime/error.h"

namespace assay {

void Vocabulary::add(std::string_view text, std::int64_t id) {
  if (id < 0 || id >= max_size) throw InputError("token id {} is outside 0 to {}", id, max_size - 1);
  if (id >= size()) places_.resize(id + 1);
  if (places_[id].size > 0) throw InputError("two tokens have the id {}", id);
  places_[id] = {static_cast<std::uint32_t>(bytes_.size()), static_cast<std::uint32_t>(text.size())};
  bytes_ += text;

  const std::uint32_t code = hash(text);
  Slot& slot = slots_[slot_of(text, code)];
  if (slot.id == no_token) ++count_;
  slot = {code, static_cast<Token>(id)};
  if (2 * count_ > std::ssize(slots_)) grow();
}

void Vocabulary::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.id != no_token) slots_[slot_of((*this)[slot.id], slot.hash)] = slot;
  }
}

}  // namespace assay
