#include "assay/harness/run/export_shelf.h"

#include <utility>

namespace assay {
namespace {

constexpr double most_bytes = 0x1p32;

}  // namespace

Evaluation ExportShelf::take(const Cell& cell) {
  std::unique_lock lock(mutex_);
  Slot& slot = slots_[key_of(cell)];
  if (!slot.exported.valid())
    slot.exported = std::async(std::launch::deferred, [this, cell] { return runner_.export_cell(cell); });
  const std::shared_future<Evaluation> exported = slot.exported;
  lock.unlock();

  Evaluation evaluation = exported.get();
  evaluation.record.name = cell.name;
  const Measurement* size = evaluation.record.find("file_bytes");

  lock.lock();
  bytes_ -= std::exchange(slot.bytes, size != nullptr ? size->value : 0);
  if (--slot.takers <= 0 || bytes_ + slot.bytes > most_bytes) slot = {.takers = slot.takers};
  bytes_ += slot.bytes;
  return evaluation;
}

}  // namespace assay
