#include "assay/backends/vulkan/run/gpu_engine.h"

#include <algorithm>
#include <bit>

#include "assay/backends/cannot_run_here.h"
#include "assay/backends/vulkan/plan/kernels.h"
#include "assay/runtime/calls.h"

namespace assay::vulkan {
namespace {

// Enough to fill a large GPU, and few enough that a small one's submission does not time out.
constexpr int most_tokens = 512;
constexpr std::uint64_t most_logit_bytes = std::uint64_t{32} << 20;

// The cache holds this many positions at first, and doubles.
constexpr int first_reach = 256;

// Each length of prompt has a recording of its own.
constexpr std::size_t most_recordings = 32;

}  // namespace

GpuEngine::GpuEngine(const Graph& graph, const Weights& weights, int context, const Limits& limits)
    : context_(context),
      placed_(graph, weights, limits),
      storage_(placed_, weights, context),
      longest_pass_(longest_pass(true)) {}

/// The most tokens whose activations fit one binding.
int GpuEngine::longest_pass(bool fused) const {
  const auto fits = [&](int tokens) {
    // The tail after the last attention takes other slots when it has fewer rows.
    return std::ranges::all_of(
        std::array{tokens, tokens - 1, std::min(tokens, few_tokens)}, [&](int logit_rows) {
          const Pass pass{tokens, logit_rows, context_, fused};
          return make_schedule(placed_, storage_.cache(), pass).value_bytes <= placed_.limits.binding_bytes;
        });
  };
  for (int tokens = most_tokens; tokens > 0; tokens /= 2) {
    if (fits(tokens) && fits(std::min(tokens, few_tokens))) return tokens;
  }
  throw CannotRunHere("the activations of one token are too large for this GPU");
}

int GpuEngine::reach_of(int end) const {
  return std::min<int>(std::bit_ceil<unsigned>(std::max(end, first_reach)), context_);
}

void GpuEngine::forward(std::span<const Token> tokens, int position, Rows logits) {
  const int count = static_cast<int>(tokens.size());
  storage_.reserve_cache(reach_of(position + count), position);

  const std::uint64_t logit_bytes = std::min(most_logit_bytes, placed_.limits.binding_bytes);
  const int most_logit_rows = std::max<int>(logit_bytes / logit_row_bytes(placed_.graph), 1);
  int longest = tap_ ? longest_pass(false) : longest_pass_;
  if (logits.count > most_logit_rows) longest = std::min(longest, most_logit_rows);

  for_each_call(count, longest, logits, [&](int start, int length, Rows wanted) {
    const Pass pass{length, wanted.count, reach_of(position + start + length), !tap_};
    (this->*(tap_ ? &GpuEngine::run_tapped : &GpuEngine::run))(pass, tokens.subspan(start, length),
                                                               position + start);
    storage_.read_logits(wanted);
    if (tap_) tap_(static_cast<int>(placed_.graph.nodes.size()) - 1, wanted);
  });
}

void GpuEngine::run(const Pass& pass, std::span<const Token> tokens, int position) {
  auto& [dispatches, commands] = recording_for(pass);
  storage_.write_call(tokens, position);
  commands.run();
  if (profile_ == nullptr) return;
  const std::vector<double> seconds = commands.seconds();
  for (std::size_t i = 0; i < seconds.size(); ++i) {
    (*profile_)[std::string(name_of(dispatches[i].op))] += seconds[i];
  }
}

/// A block at a time, since the next one reuses its memory.
void GpuEngine::run_tapped(const Pass& pass, std::span<const Token> tokens, int position) {
  const Graph& graph = placed_.graph;
  const Schedule schedule = make_schedule(placed_, storage_.cache(), pass);
  storage_.reserve(pass, schedule);
  storage_.write_call(tokens, position);
  std::vector<float> floats;
  for (std::size_t block = 0, done = 0; block < graph.blocks.size(); done = schedule.block_ends[block++]) {
    record(std::span(schedule.dispatches).subspan(done, schedule.block_ends[block] - done)).run();
    const Buffer values = storage_.download_values();
    const int end = std::min<int>(graph.blocks[block].end, std::ssize(graph.nodes) - 1);
    for (int node = graph.blocks[block].begin; node < end; ++node) {
      floats.resize(tokens.size() * graph.nodes[node].width);
      const Rows rows{floats.data(), pass.tokens, graph.nodes[node].width};
      read_rows(values, schedule.values[node], rows);
      tap_(node, rows);
    }
  }
}

GpuEngine::Recording& GpuEngine::recording_for(const Pass& pass) {
  const auto found = recordings_.find(pass);
  if (found != recordings_.end() && recorded_generation_ == storage_.generation()) return found->second;

  Schedule schedule = make_schedule(placed_, storage_.cache(), pass);
  storage_.reserve(pass, schedule);
  if (recorded_generation_ != storage_.generation() || recordings_.size() == most_recordings)
    recordings_.clear();
  recorded_generation_ = storage_.generation();
  Commands commands = record(schedule.dispatches);
  return recordings_.emplace(pass, Recording{std::move(schedule.dispatches), std::move(commands)})
      .first->second;
}

Commands GpuEngine::record(std::span<const Dispatch> dispatches) const {
  return {dispatches, [&](const Dispatch& dispatch) { return storage_.bindings_of(dispatch); },
          profile_ != nullptr};
}

void GpuEngine::profile(Profile* profile) {
  profile_ = profile;
  recordings_.clear();
}

EngineReport GpuEngine::report() const {
  const Gpu& gpu = Device::get().gpu();
  return {gpu.is_software() ? gpu.properties.deviceName : "",
          {{"device_peak_bytes", static_cast<double>(storage_.peak_bytes())}},
          gpu.properties.deviceName,
          gpu.driver};
}

}  // namespace assay::vulkan
