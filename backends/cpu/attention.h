#pragma once

#include <vector>

#include "assay/backends/cpu/attention_ops.h"
#include "assay/backends/cpu/isa.h"
#include "assay/backends/cpu/thread_pool.h"
#include "assay/backends/cpu/workspace.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Shares attention among threads. A task takes all the query heads of one KV head, so that head is read
/// once.
class Attention {
 public:
  Attention(ThreadPool& pool, Isa isa)
      : pool_(pool), ops_(compiled_for<AttentionOps>(isa)), scratch_(pool.threads()) {}

  /// See Kernels::attention.
  void run(Rows q, Rows k, Rows v, KvCache& cache, int position, Rows y);

 private:
  struct Tile;
  struct Scratch {
    Workspace queries;
    Workspace visible;
    Workspace partials;
  };

  void attend_tile(const Tile& tile, Scratch& scratch) const;
  void attend_split(Rows q, const KvCache& cache, int end, Rows y);

  ThreadPool& pool_;
  AttentionOps ops_;
  std::vector<Scratch> scratch_;  ///< By thread.
  Workspace segment_partials_;
};

}  // namespace assay
