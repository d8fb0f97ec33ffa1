#include "assay/backends/qnn/packager.h"

#include <fmt/core.h>

#include "assay/backends/qnn/context_files.h"
#include "assay/backends/qnn/passes.h"
#include "assay/backends/qnn/qdq.h"
#include "assay/backends/qnn/sharding.h"
#include "assay/backends/qnn/translation.h"
#include "assay/runtime/platform/scratch_folder.h"

namespace assay::qnn {
namespace fs = std::filesystem;
namespace {

void compile_shard(const Program& program, const Shard& shard, int number, const fs::path& folder) {
  const Graph& graph = program.graph();
  const Recipe& recipe = program.recipe();
  const WeightFile weights(graph, program, shard.begin, shard.end, folder / "weights");
  for (const Call& call : calls_of(recipe)) {
    NpuGraph translated = translate(graph, program, Ports(graph, call), shard.begin, shard.end);
    for (const Pass& pass : passes) pass.run(translated);
    compile(to_onnx(translated, weights), weights.path(), folder / wrapper_name(number, call),
            htp_options(recipe), sharing_of(recipe, call));
  }
  fs::remove(weights.path());
}

std::string describe(const Shard& shard, int number, const Recipe& recipe) {
  return fmt::format("shard {} is {}: about {:.1f} ms on {}, by {}{}", number, shard.blocks,
                     shard.expected_ms, recipe.option("soc_model"),
                     recipe.option("shard_times").empty() ? "a model of the chip" : "measured times",
                     shard.expected_ms > polling_window_ms ? ", which is past the polling window" : "");
}

}  // namespace

std::vector<std::string> package(const Program& program, const fs::path& output, const Progress& progress) {
  const std::vector<Shard> shards = plan_shards(program.graph(), program.recipe());
  const ScratchFolder folder;
  std::vector<std::string> notes;
  for (int number = 1; const Shard& shard : shards) {
    if (progress) progress("compiling", (number - 1.0) / static_cast<double>(shards.size()));
    compile_shard(program, shard, number, folder.path());
    notes.push_back(describe(shard, number++, program.recipe()));
  }
  write_with_contexts(program, folder.path(), output);
  if (emulated && shares_weights(program.recipe())) {
    notes.emplace_back(
        "its two graphs share weights, which a Snapdragon loads and the emulator cannot; to run it here, "
        "export with --weight_sharing off");
  }
  return notes;
}

}  // namespace assay::qnn
