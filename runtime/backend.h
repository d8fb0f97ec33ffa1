#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "assay/runtime/program/program.h"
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
};

/// A target: what it can run, how it wants the graph, and how to run it.
struct Backend {
  std::string_view name;

  /// Why this build cannot export or run the recipe, or nothing when it can.
  std::optional<std::string> (*unsupported)(const Recipe& recipe);

  /// At export, before any weight is rounded, fits the graph's schemes and layouts to the target.
  void (*lower)(Graph& graph);

  /// The program must outlive the engine.
  std::unique_ptr<Engine> (*load)(const Program& program, int threads);
};

}  // namespace assay
