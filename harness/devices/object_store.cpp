#include "assay/harness/devices/object_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "assay/harness/cache.h"
#include "assay/harness/devices/session.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/results/table.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

/// Nothing for a name that is not an object's, which is then left alone.
std::optional<std::uint64_t> bytes_of(const std::string& object) {
  constexpr std::size_t digits = 32;
  if (object.find_first_not_of("0123456789abcdef") != digits || object[digits] != '-') return std::nullopt;
  return std::strtoull(object.c_str() + digits + 1, nullptr, 10);
}

fs::path archive(const Parcel& parcel, const ScratchFolder& scratch) {
  fs::path file = scratch.path() / "archive";
  Words command{"tar", "-cf", file, "-C", parcel.source, "--exclude=.git", "--no-unquote", "--"};
  command.insert(command.end(), parcel.entries.begin(), parcel.entries.end());
  const CommandResult result = run_command({.command = command});
  if (!result.succeeded)
    throw std::runtime_error(
        fmt::format("cannot pack {}: tar {}\n{}", parcel.source.string(), result.ending, result.log));
  return file;
}

}  // namespace

ObjectStore::ObjectStore(std::shared_ptr<ControlShell> control, std::uint64_t limit_bytes)
    : control_(std::move(control)), limit_bytes_(limit_bytes) {}

std::string ObjectStore::place(const Parcel& parcel) {
  if (!in_use_.contains(parcel.object)) {
    const bool present = control_->ask({"use_object", parcel.object}).starts_with("present");
    in_use_.insert(parcel.object);
    reserve(parcel);
    if (!present) push(parcel);
  }
  return fmt::format("{}/assay-objects/{}/{}", control_->folder(), parcel.object, parcel.name);
}

std::string ObjectStore::copy(const Parcel& file) {
  const std::string original = place(file);
  std::string path = fmt::format("{}/{}.{}", drafts(), file.name, ++copies_);
  reserve(file);
  make_room(limit_bytes_);
  control_->ask({"cp", original, path});
  return path;
}

void ObjectStore::reserve(const Parcel& parcel) {
  bytes_in_use_ += parcel.bytes;
  if (bytes_in_use_ <= limit_bytes_) return;
  throw DeviceFault(fmt::format("the cell needs {} there, and the device's limit is {}; raise its `limit`",
                                format_bytes(bytes_in_use_), format_bytes(limit_bytes_)));
}

void ObjectStore::make_room(std::uint64_t limit) {
  std::uint64_t total = bytes_in_use_;
  std::istringstream newest_first(control_->ask({"list_objects"}));
  for (std::string object; std::getline(newest_first, object);) {
    const std::optional<std::uint64_t> bytes = bytes_of(object);
    if (!bytes || in_use_.contains(object)) continue;
    total += *bytes;
    if (total > limit) control_->ask({"remove_object", object});
  }
}

void ObjectStore::push(const Parcel& parcel) {
  std::string failure;
  // The disk may have less room than the limit, and then everything that can go does.
  for (const std::uint64_t limit : {limit_bytes_, std::uint64_t{0}}) {
    make_room(limit);
    failure = send(parcel);
    control_->ask({failure.empty() ? "keep_draft" : "discard_draft", parcel.object});
    if (failure.empty()) return;
  }
  throw DeviceFault(
      fmt::format("cannot store {} of {}: {}", parcel.name, format_bytes(parcel.bytes), failure));
}

/// Gives why the device could not store the draft, or nothing.
std::string ObjectStore::send(const Parcel& parcel) const {
  constexpr std::uint64_t slice = 1 << 20;
  const MachineLock lock(MachineLock::For::work);  // Packing and encrypting would disturb a local timing.
  const bool is_file = parcel.entries.empty();
  std::optional<ScratchFolder> scratch;
  const InputFile file(is_file ? parcel.source : archive(parcel, scratch.emplace()));
  const std::string draft = fmt::format("{}/{}/{}", drafts(), parcel.object, parcel.name);

  Process receiver(session_launch(
      control_, {is_file ? "receive_file" : "receive_folder", draft, std::to_string(file.size())}, {}));
  receiver.watch_every(std::chrono::milliseconds(250));
  for (std::uint64_t offset = 0; offset < file.size() && !receiver.ending(); offset += slice)
    receiver.send(file.read(offset, std::min(slice, file.size() - offset)));
  receiver.finish();
  if (receiver.ending()->status == CellStatus::ok) return "";
  return receiver.log().empty() ? receiver.ending()->message : last_line(receiver.log());
}

}  // namespace assay
