#pragma once

#include "assay/harness/supervision/descriptor.h"

namespace assay {

/// Keeps Assay's timings apart from each other, and from its builds and exports, across the whole machine.
/// It waits for its turn, and is released when destroyed or when the process dies.
///
/// Within a thread, or below a process that Assay started, the outermost lock decides and inner ones do
/// nothing. So a paired experiment can hold one `timing` lock across many slices, or let each take its own.
class MachineLock {
 public:
  enum class For {
    work,    ///< Building, exporting or scoring, which may overlap with other work.
    timing,  ///< Overlaps with nothing.
  };

  explicit MachineLock(For purpose);
  MachineLock(const MachineLock&) = delete;
  MachineLock& operator=(const MachineLock&) = delete;
  ~MachineLock();

 private:
  Descriptor file_;
};

}  // namespace assay
