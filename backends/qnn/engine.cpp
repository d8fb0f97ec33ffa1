#include "assay/backends/qnn/engine.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/backends/cannot_run_here.h"
#include "assay/backends/qnn/buffers.h"
#include "assay/backends/qnn/context_files.h"
#include "assay/backends/qnn/shard_times.h"
#include "assay/runtime/calls.h"
#include "assay/runtime/platform/scratch_folder.h"
#include "assay/runtime/stopwatch.h"

namespace assay::qnn {
namespace {

/// The whole model at one shape.
struct Pipeline {
  Ports ports;
  std::vector<HtpGraph> shards;
  std::vector<double> milliseconds;  ///< Of each shard, in the latest call.
};

class QnnEngine : public Engine {
 public:
  explicit QnnEngine(const Program& program) : graph_(program.graph()), buffers_(program) {
    const Recipe& recipe = program.recipe();
    const ScratchFolder folder;
    const int shards = unpack_contexts(program, folder.path());
    for (const Call& call : calls_of(recipe)) pipelines_.push_back({Ports(graph_, call)});
    const BufferFor buffer_for = [&](const std::string& name, std::size_t bytes) {
      return buffers_.of(name, bytes);
    };
    // A shard's graphs load one after the other, since they may share a context.
    for (int number = 1; number <= shards; ++number) {
      for (Pipeline& pipeline : pipelines_) {
        const Call& call = pipeline.ports.call();
        pipeline.shards.emplace_back(folder.path() / wrapper_name(number, call), htp_options(recipe),
                                     sharing_of(recipe, call), buffer_for);
        pipeline.milliseconds.push_back(0);
      }
    }
  }

  void forward(std::span<const Token> tokens, int position, Rows logits) override {
    Pipeline& pipeline = tokens.size() == 1 ? pipelines_.front() : pipelines_.back();
    for_each_call(static_cast<int>(tokens.size()), pipeline.ports.call().rows, logits,
                  [&](int start, int count, Rows wanted) {
                    run(pipeline, tokens.subspan(start, count), position + start, wanted);
                  });
  }

  void tap(Tap tap) override { tap_ = std::move(tap); }
  void profile(Profile* profile) override { profile_ = profile; }

  EngineReport report() const override {
    std::vector<double> slowest = pipelines_.front().milliseconds;
    std::ranges::transform(slowest, pipelines_.back().milliseconds, slowest.begin(),
                           [](double a, double b) { return std::max(a, b); });
    return {emulated ? "Qualcomm's HTP emulator" : "", shard_metrics(slowest, emulated)};
  }

 private:
  void run(Pipeline& pipeline, std::span<const Token> tokens, int position, Rows logits) {
    const Ports& ports = pipeline.ports;
    const int count = static_cast<int>(tokens.size());
    timed("inputs", [&] { buffers_.prepare(ports, tokens, position); });
    for (std::size_t i = 0; i < pipeline.shards.size(); ++i) {
      pipeline.milliseconds[i] =
          1000 * timed(fmt::format("shard {}", i + 1), [&] { pipeline.shards[i].run(); });
    }
    timed("cache", [&] { buffers_.keep(ports, position, count); });
    timed("logits",
          [&] { buffers_.read(ports.value(graph_.blocks.back().end - 1), count - logits.count, logits); });
    if (tap_) show_edges(ports, count);
  }

  /// Only the values at the ends of shards ever leave the NPU.
  void show_edges(const Ports& ports, int count) {
    for (const Block& block : graph_.blocks) {
      const Port port = ports.value(block.end - 1);
      if (!buffers_.has(port)) continue;
      std::vector<float> values(count * port.shape[1]);
      const Rows rows{values.data(), count, static_cast<int>(port.shape[1])};
      buffers_.read(port, 0, rows);
      tap_(block.end - 1, rows);
    }
  }

  template <class Work>
  double timed(const std::string& name, Work work) {
    const Stopwatch stopwatch;
    work();
    const double seconds = stopwatch.seconds();
    if (profile_ != nullptr) (*profile_)[name] += seconds;
    return seconds;
  }

  const Graph& graph_;
  Buffers buffers_;
  std::vector<Pipeline> pipelines_;
  Tap tap_;
  Profile* profile_ = nullptr;
};

}  // namespace

std::unique_ptr<Engine> load(const Program& program, int /*threads*/) {
  if (emulated && shares_weights(program.recipe())) {
    throw CannotRunHere(
        "the HTP emulator cannot load graphs that share weights; run the program on a Snapdragon, or export "
        "it with --weight_sharing off");
  }
  return std::make_unique<QnnEngine>(program);
}

}  // namespace assay::qnn
