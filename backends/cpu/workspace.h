#pragma once

#include "assay/runtime/platform/mapping.h"

namespace assay {

/// Scratch memory that only grows, so that a step no larger than an earlier one allocates nothing.
class Workspace {
 public:
  /// Room for `count` values, with unspecified contents, valid until the next call.
  template <class T>
  T* reserve(std::size_t count) {
    // Vector loads may run a little past the last value.
    const std::size_t bytes = count * sizeof(T) + 256;
    if (memory_.size() < bytes) memory_ = Mapping(bytes);
    return memory_.as<T>();
  }

 private:
  Mapping memory_;
};

}  // namespace assay
