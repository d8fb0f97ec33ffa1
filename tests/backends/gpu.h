#pragma once

#include <cstdlib>

#include "assay/backends/vulkan/engine.h"
#include "scratch.h"

namespace assay {

/// For SetUp(). Skips the test where there is no GPU, unless validation was asked for, as CI does.
inline void require_gpu() {
  static const Scratch pipelines;
  setenv("ASSAY_CACHE", pipelines.path().c_str(), 1);
  const auto reason = vulkan::missing_gpu();
  if (!reason) return;
  ASSERT_EQ(std::getenv("ASSAY_VULKAN_VALIDATE"), nullptr) << *reason;
  GTEST_SKIP() << *reason;
}

}  // namespace assay
