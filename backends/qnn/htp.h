#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "assay/runtime/program/recipe.h"

// Qualcomm's HTP library, reached through ONNX Runtime's plugin. Both are loaded on first use.
namespace assay::qnn {

/// On x86-64 the library emulates the NPU. Elsewhere it needs the real one.
#ifdef __x86_64__
constexpr bool emulated = true;
#else
constexpr bool emulated = false;
#endif

/// What to do, when the libraries are not installed. Loads nothing.
std::optional<std::string> missing_libraries();

/// The plugin's options for a recipe's chip and performance mode.
Settings htp_options(const Recipe& recipe);

/// A graph's place among those that share a context binary.
enum class Sharing : std::uint8_t { none, more_follow, last };

/// Compiles an ONNX model, whose external data is in `weights`. Writes `wrapper`, a small model that stands
/// for the graph, and beside it a context binary. Throws InputError, naming the operation, when the NPU
/// refuses one: nothing falls back to the CPU.
void compile(const std::string& model, const std::filesystem::path& weights,
             const std::filesystem::path& wrapper, const Settings& options, Sharing sharing);

/// The memory of an input or output. It must outlive the graph.
using BufferFor = std::function<std::byte*(const std::string& name, std::size_t bytes)>;

/// A compiled graph on the NPU, bound to its buffers. Its files are not needed once it is made.
class HtpGraph {
 public:
  HtpGraph(const std::filesystem::path& wrapper, const Settings& options, Sharing sharing,
           const BufferFor& buffer_for);
  HtpGraph(HtpGraph&&) noexcept;
  ~HtpGraph();

  void run();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace assay::qnn
