#pragma once

#include <map>

#include "assay/backends/vulkan/api/commands.h"
#include "assay/backends/vulkan/run/storage.h"

namespace assay::vulkan {

/// Runs a graph in passes of one submission each. A pass's commands are recorded once for its shape.
class GpuEngine : public Engine {
 public:
  /// The graph must outlive the engine.
  GpuEngine(const Graph& graph, const Weights& weights, int context, const Limits& limits);

  void forward(std::span<const Token> tokens, int position, Rows logits) override;
  void tap(Tap tap) override { tap_ = std::move(tap); }
  void profile(Profile* profile) override;
  EngineReport report() const override;

 private:
  struct Recording {
    std::vector<Dispatch> dispatches;
    Commands commands;
  };

  int longest_pass(bool fused) const;
  int reach_of(int end) const;
  void run(const Pass& pass, std::span<const Token> tokens, int position);
  void run_tapped(const Pass& pass, std::span<const Token> tokens, int position);
  Recording& recording_for(const Pass& pass);
  Commands record(std::span<const Dispatch> dispatches) const;

  int context_;
  PlacedGraph placed_;
  Storage storage_;
  int longest_pass_;
  std::map<Pass, Recording> recordings_;
  int recorded_generation_ = 0;
  Tap tap_;
  Profile* profile_ = nullptr;
};

}  // namespace assay::vulkan
