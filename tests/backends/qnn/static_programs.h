#pragma once

#include <cstdlib>

#include "assay/backends/qnn/translation.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/tokenizer.h"
#include "tiny_model.h"

namespace assay::qnn {

inline const std::filesystem::path bundled = ASSAY_BUNDLED;

inline std::vector<Token> bundled_tokens(const char* file, std::size_t count) {
  std::vector<Token> tokens = Tokenizer::load(bundled / "model/tokenizer.json")
                                  ->encode(read_text(bundled / file).substr(0, 10 * count));
  tokens.resize(count);
  return tokens;
}

/// Exports calibrated programs, with a cache folder of its own.
class StaticPrograms : public testing::Test {
 protected:
  StaticPrograms() { setenv("ASSAY_CACHE", (scratch_ / "cache").c_str(), 1); }

  /// In place of the bundled model.
  void use_random_model(const ModelConfig& config) {
    const std::filesystem::path folder = scratch_ / std::to_string(++files_);
    write_random_checkpoint(config, folder);
    checkpoint_ = Checkpoint::open(folder);
    calibration_ = calibrate(*checkpoint_, random_tokens(256, 99), {.threads = 1});
  }

  /// Unless told otherwise, 16a8w for qnn, with a short context.
  std::filesystem::path program(Settings settings) {
    settings.merge(
        Settings{{"backend", "qnn"}, {"qmode", "16a8w"}, {"algorithm", "rtn"}, {"max_context", "24"}});
    std::filesystem::path path = scratch_ / std::to_string(++files_);
    export_program(*checkpoint_,
                   {.recipe = Recipe::parse(settings), .calibration = &calibration_, .threads = 1}, path);
    return path;
  }

  /// The same recipe for the CPU: it has the same weights and grids.
  std::filesystem::path simulation(Settings settings) {
    settings["backend"] = "native";
    settings["kv"] = "kv";
    return program(settings);
  }

  Scratch scratch_;
  std::unique_ptr<Checkpoint> checkpoint_ = Checkpoint::open(bundled / "model");
  Calibration calibration_ = calibrate(*checkpoint_, bundled_tokens("calibration.txt", 256), {.threads = 1});
  int files_ = 0;
};

/// All of a program as one shard, before any pass.
inline NpuGraph translate_whole(const Program& program, const Call& call) {
  const Graph& graph = program.graph();
  return translate(graph, program, Ports(graph, call), graph.blocks.front().end, graph.blocks.back().end);
}

inline int count(const NpuGraph& graph, Kind kind) {
  return static_cast<int>(std::ranges::count(graph.steps, kind, &Step::kind));
}

}  // namespace assay::qnn
