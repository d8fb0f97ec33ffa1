#include "assay/exporters/quantization/gptq/value_store.h"

#include <utility>

namespace assay {
namespace {

/// Kernels may read a little past the last value.
constexpr std::size_t overread_bytes = 256;

}  // namespace

ValueStore::ValueStore(std::size_t memory_limit, std::filesystem::path folder)
    : limit_(memory_limit), folder_(std::move(folder)) {}

Rows ValueStore::open(Sheet& sheet) {
  if (sheet.memory.data() == nullptr) {
    sheet.memory = take_memory(sheet.bytes() + overread_bytes);
    if (sheet.offset) InputFile(file_->draft()).read(*sheet.offset, {sheet.memory.data(), sheet.bytes()});
  }
  return {sheet.memory.as<float>(), sheet.tokens, sheet.width};
}

void ValueStore::close(Sheet& sheet) {
  if (!sheet.offset) {
    if (used_bytes_ <= limit_) return;
    if (!file_) file_.emplace(folder_ / "calibration activations");
    sheet.offset = take_offset(sheet.bytes());
    file_->write(*sheet.offset, {sheet.memory.data(), sheet.bytes()});
  }
  give_memory(sheet.memory);
}

void ValueStore::discard(Sheet& sheet) {
  if (sheet.memory.data() != nullptr) give_memory(sheet.memory);
  if (sheet.offset) spare_offsets_.emplace(sheet.bytes(), *sheet.offset);
  sheet = {};
}

Mapping ValueStore::take_memory(std::size_t bytes) {
  used_bytes_ += bytes;
  if (auto spare = spare_memory_.extract(bytes)) {
    spare_bytes_ -= bytes;
    return std::move(spare.mapped());
  }
  while (!spare_memory_.empty() && used_bytes_ + spare_bytes_ > limit_) {
    spare_bytes_ -= spare_memory_.extract(spare_memory_.begin()).key();
  }
  return Mapping(bytes);
}

void ValueStore::give_memory(Mapping& memory) {
  const std::size_t bytes = memory.size();
  used_bytes_ -= bytes;
  spare_bytes_ += bytes;
  spare_memory_.emplace(bytes, std::exchange(memory, {}));
}

std::uint64_t ValueStore::take_offset(std::size_t bytes) {
  if (const auto spare = spare_offsets_.extract(bytes)) return spare.mapped();
  return std::exchange(file_bytes_, file_bytes_ + bytes);
}

}  // namespace assay
