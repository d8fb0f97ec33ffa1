#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "assay/harness/devices/parcel.h"
#include "assay/harness/devices/shell.h"

namespace assay {

/// Assay's folder on a remote device, for the length of one turn. Objects are named by their content, appear
/// whole or not at all, and those unused for longest make room for new ones.
class ObjectStore {
 public:
  /// The shell must have been granted a turn, which ends with this object.
  ObjectStore(std::shared_ptr<ControlShell> control, std::uint64_t limit_bytes);
  ObjectStore(const ObjectStore&) = delete;
  ObjectStore& operator=(const ObjectStore&) = delete;
  ~ObjectStore() { control_->tell({"end_turn"}); }

  /// The parcel's path on the device, to which it is sent unless it is there already. Throws DeviceFault.
  std::string place(const Parcel& parcel);

  /// The path of a new copy of a file.
  std::string copy(const Parcel& file);

  /// A folder that is emptied when the turn ends.
  std::string drafts() const { return control_->folder() + "/assay-drafts"; }

 private:
  void make_room(std::uint64_t limit);
  void reserve(const Parcel& parcel);
  void push(const Parcel& parcel);
  std::string send(const Parcel& parcel) const;

  std::shared_ptr<ControlShell> control_;
  std::uint64_t limit_bytes_;
  std::set<std::string> in_use_;
  std::uint64_t bytes_in_use_ = 0;
  int copies_ = 0;
};

}  // namespace assay
