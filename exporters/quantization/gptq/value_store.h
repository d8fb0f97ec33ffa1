#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "assay/runtime/backend.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/platform/mapping.h"

namespace assay {

/// Keeps activations between passes: in memory up to a limit, and past it in a file that has no name. Memory
/// is used again rather than freed, since fresh pages would cost a tenth of GPTQ's time.
class ValueStore {
 public:
  /// Some tokens' values of one node.
  struct Sheet {
    int tokens = 0;
    int width = 0;
    Mapping memory;                       ///< Empty while it is only in the file.
    std::optional<std::uint64_t> offset;  ///< In the file.

    std::size_t bytes() const { return sizeof(float) * tokens * width; }
  };

  ValueStore(std::size_t memory_limit, std::filesystem::path folder);

  /// The sheet's values, valid until it is closed. A new one's are unspecified, and only those may be
  /// written.
  Rows open(Sheet& sheet);
  void close(Sheet& sheet);

  /// Ends a sheet, open or not.
  void discard(Sheet& sheet);

  /// The most that the file has held.
  std::uint64_t spilled_bytes() const { return file_bytes_; }

 private:
  Mapping take_memory(std::size_t bytes);
  void give_memory(Mapping& memory);
  std::uint64_t take_offset(std::size_t bytes);

  std::size_t limit_;
  std::filesystem::path folder_;
  std::size_t used_bytes_ = 0;
  std::size_t spare_bytes_ = 0;
  std::multimap<std::size_t, Mapping> spare_memory_;
  std::optional<OutputFile> file_;
  std::uint64_t file_bytes_ = 0;
  std::multimap<std::size_t, std::uint64_t> spare_offsets_;
};

}  // namespace assay
