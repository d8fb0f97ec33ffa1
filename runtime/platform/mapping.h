#pragma once

#include <cstddef>
#include <filesystem>

namespace assay {

/// Page-aligned memory that becomes resident only where it is touched.
class Mapping {
 public:
  Mapping() = default;
  /// Writable zeros. Throws std::bad_alloc.
  explicit Mapping(std::size_t size);
  /// A whole file, read-only. Throws InputError.
  explicit Mapping(const std::filesystem::path& path);
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  template <class T>
  T* as(std::size_t byte_offset = 0) const {
    return reinterpret_cast<T*>(data_ + byte_offset);
  }

  /// Drops part of a mapped file from memory. Reading it brings it back.
  void release(const std::byte* start, std::size_t size) const;

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

constexpr std::size_t round_up(std::size_t size, std::size_t step) { return (size + step - 1) / step * step; }

}  // namespace assay
