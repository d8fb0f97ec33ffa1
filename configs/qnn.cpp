// Qualcomm's NPU, on the bundled model. On x86-64 its emulator runs the cells, and no timing is judged.
// On a Snapdragon the NPU does. docs/qnn.md has the rest.

#include <assay/matrix.h>

using namespace assay::matrix;

int main() {
  // A call takes the emulator a fifth of a second, so the workloads are short.
  const Workload scored{.prompt = 0, .windows = 1, .window = 32, .steps = 2};
  const Workload timed{.name = "timed", .prompt = 4, .generate = 1, .windows = 0};
  const Table base = Table{}
                         .models({"bundled"})
                         .backends({qnn})
                         .qmodes({q16a8w})
                         .kv_modes({kv::hybrid})
                         .axis("weight_sharing", {"off"})
                         .workloads({scored})
                         .samples(1)
                         .deadline_seconds(300);
  const Table accuracy = base.expect_where([](const Cell& cell) { return cell.qmode == q16a8w; }, kl <= 0.002)
                             .expect(kl <= 0.03);
  const Table speed = base.workloads({timed}).expect(slowest_shard_ms <= 10).advisory({slowest_shard_ms});

  print({
      accuracy.qmodes({q16a8w, q16a4w_block, q16a4w, q8a8w}).kv_modes({kv::prefill, kv::hybrid}),
      accuracy.kv_modes({kv::cache}).workloads({{.prompt = 0, .windows = 1, .window = 8, .steps = 2}}),
      accuracy.shards({2, 4}),
      speed.shards({auto_shards, 4}).htp_modes({htp::burst, htp::balanced}),
      // What ships: both graphs on one copy of the weights. The emulator cannot load it, so there it is
      // skipped.
      accuracy.axis("weight_sharing", {"on"}),
      base.axis("weight_sharing", {"on"}).socs({sm8650, sm8750}).export_only().expect(file_bytes <= 3_MiB),
  });
}
