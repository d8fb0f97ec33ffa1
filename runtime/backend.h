#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/program.h"
#include "assay/runtime/progress.h"
#include "assay/runtime/token.h"

namespace assay {

/// Dense fp32 rows, one a token.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;

  std::span<float> operator[](int row) const {
    return {data + static_cast<std::size_t>(row) * width, static_cast<std::size_t>(width)};
  }
  std::span<float> all() const { return {data, static_cast<std::size_t>(count) * width}; }
  Rows slice(int first, int size) const { return {(*this)[first].data(), size, width}; }
};

/// Sees each node's value, by the node's index, as soon as it is computed.
using Tap = std::function<void(int node, Rows value)>;

/// Seconds spent, by the name of an operation.
using Profile = std::map<std::string, double, std::less<>>;

/// What an engine knows of its own runs, and a clock cannot tell.
struct EngineReport {
  std::string emulator;  ///< What stands in for the target's hardware; empty on the real thing.
  std::map<std::string, double> metrics;  ///< Such as device_peak_bytes.
  std::string gpu;                        ///< The one that it chose, if any.
  std::string driver;                     ///< That GPU's, with its version.
};

/// A program loaded on a back end, with its KV cache.
class Engine {
 public:
  virtual ~Engine() = default;

  /// Runs `tokens` at `position` onwards, replacing whatever the cache held there, and fills `logits` for
  /// the last `logits.count` of them. The session has checked the ids and the limits.
  virtual void forward(std::span<const Token> tokens, int position, Rows logits) = 0;

  /// An empty tap stops tapping.
  virtual void tap(Tap tap) = 0;

  /// Adds later calls' time to `*profile`, until given null.
  virtual void profile(Profile* profile) = 0;

  virtual EngineReport report() const { return {}; }
};

/// Writes the file that a target's own runtime loads, from a finished program. Returns what the user should
/// know. On any failure, nothing is written and nothing is replaced.
using Packager = std::vector<std::string> (*)(const Program& program, const std::filesystem::path& output,
                                              const Progress& progress);

/// A target: what it can run, how it wants the graph, and how to run it.
struct Backend {
  std::string_view name;

  /// Why this build cannot export the recipe, or nothing when it can.
  std::optional<std::string> (*unsupported)(const Recipe& recipe);

  /// At export, before any weight is rounded, fits the graph's schemes and layouts to the target.
  void (*lower)(Graph& graph, const Recipe& recipe);

  /// The program must outlive the engine.
  std::unique_ptr<Engine> (*load)(const Program& program, int threads);

  /// Why this machine cannot run its programs, such as a missing driver. Null for a back end on the CPU.
  std::optional<std::string> (*unavailable)() = nullptr;

  /// Null, or gives null, when the program is itself the file to ship.
  Packager (*packager)(const Recipe& recipe) = nullptr;

  /// What `assay export` takes for settings that the user leaves out, where a Recipe's own would not suit.
  Settings (*usual_settings)() = nullptr;

  /// The context of a recipe that names none. Null, or gives 0, when a cache costs nothing until it fills.
  int (*usual_context)(const Recipe& recipe) = nullptr;

  /// False for a target that rounds static activations only to 8 bits, and keeps the others as floats.
  bool has_wide_steps = true;
};

}  // namespace assay
