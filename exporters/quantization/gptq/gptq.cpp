#include "assay/exporters/quantization/gptq/gptq.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "assay/exporters/quantization/gptq/feedback_rounder.h"
#include "assay/exporters/quantization/gptq/moments.h"
#include "assay/exporters/quantization/gptq/refit.h"
#include "assay/exporters/quantization/gptq/staged_pass.h"
#include "assay/exporters/quantization/gptq/stages.h"
#include "assay/exporters/quantization/stand_ins.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

// How far a refit goes. A wide layer's whole fit is mostly of the sample's noise.
constexpr float refit_strength = 0.8F;

/// What keeps the result from overfitting the text, and is far more than GPTQ's usual 1% of the mean.
/// docs/accuracy.md says how both parts were chosen.
std::vector<float> damping_of(const Matrix& hessian, const Node& input, double tokens) {
  double mean = 0;
  for (int i = 0; i < hessian.rows(); ++i) mean += static_cast<double>(hessian[i][i]) / hessian.rows();
  if (!std::isfinite(mean)) throw InputError("calibration: '{}' is not finite", input.name);
  // The fewer tokens there are for each channel, the less their correlations can be trusted.
  const double own = 2 * hessian.rows() / tokens;
  // Channels that this text leaves quiet may be loud in another.
  const double shared = mean > 0 ? 0.2 * (1 + own) * mean : 1;
  std::vector<float> damping(hessian.rows());
  for (int i = 0; i < hessian.rows(); ++i) damping[i] = static_cast<float>(own * hessian[i][i] + shared);
  return damping;
}

class Gptq {
 public:
  Gptq(const Graph& graph, std::span<const TensorInput> inputs, const GptqOptions& options, ThreadPool& pool)
      : graph_(graph),
        inputs_(inputs),
        pool_(pool),
        quantized_graph_(quantized_stand_in(graph)),
        float_graph_(graph),
        store_(options.memory_bytes, options.spill_folder),
        quantized_(quantized_graph_, inputs, options.sequences, store_, pool,
                   StagedPass::Arithmetic::as_stored),
        float_(float_graph_.graph, inputs, options.sequences, store_, pool, StagedPass::Arithmetic::int16) {
    for (const std::vector<Token>& tokens : options.sequences) tokens_ += static_cast<double>(tokens.size());
  }

  void run(const GptqStage& stage, const std::function<ByteSink(const Tensor&)>& sink_for) {
    Moments moments = observe(stage);
    const std::vector<float> damping = damping_of(moments.hessian, graph_.nodes[stage.input], tokens_);
    std::map<int, FeedbackRounder> rounders;
    std::optional<Refit> refit;
    for (const int linear : stage.linears) {
      const int index = graph_.nodes[linear].tensors[0];
      const Tensor& tensor = graph_.tensors[index];
      const int width = FeedbackRounder::turn_width(tensor.scheme);
      const FeedbackRounder& rounder =
          rounders.try_emplace(width, moments.hessian, damping, width, pool_).first->second;
      if (!refit && !stage.tied) {
        refit = stage.residual ? Refit::to_outputs(std::move(moments.cross), inputs_[index].source,
                                                   rounder.factor(), damping, pool_)
                               : Refit::to_inputs(std::move(moments.cross), rounder.factor(), damping, pool_);
      }
      encode(linear, refit, rounder, sink_for(tensor));
    }
  }

 private:
  /// Brings both models to the stage, and sums its inputs against what the float model has there.
  Moments observe(const GptqStage& stage) {
    const Node& linear = graph_.nodes[stage.linears.front()];
    const int target = float_graph_.nodes[stage.residual ? stage.residual->sum : stage.input];
    quantized_.advance(stage.linears.front());
    float_.advance(target + 1);

    Moments moments(graph_.nodes[stage.input].width, stage.tied ? 0 : float_graph_.graph.nodes[target].width);
    std::vector<float> bias(linear.width);
    if (stage.residual && linear.tensors.size() > 1) inputs_[linear.tensors[1]].source(0, bias);
    for (int piece = 0; piece < quantized_.pieces(); ++piece) {
      ValueStore::Sheet& input_sheet = quantized_.value(piece, stage.input);
      ValueStore::Sheet& target_sheet = float_.value(piece, target);
      const Rows inputs = store_.open(input_sheet);
      Rows targets = store_.open(target_sheet);
      std::vector<float> weights(inputs.count, 1);
      discount_huge_tokens(inputs, weights);
      if (stage.residual) {
        discount_huge_tokens(targets, weights);
        targets = missing_from(targets, quantized_.value(piece, stage.residual->addend), bias);
      }
      moments.add(inputs, targets, weights, pool_);
      store_.close(input_sheet);
      store_.close(target_sheet);
    }
    return moments;
  }

  /// What the product must give for the sums to come out right.
  Rows missing_from(Rows sums, ValueStore::Sheet& addends, std::span<const float> bias) {
    const Rows missing{missing_.reserve<float>(sums.all().size()), sums.count, sums.width};
    const Rows given = store_.open(addends);
    pool_.for_each(sums.count, [&](int token, int) {
      for (int i = 0; i < sums.width; ++i) missing[token][i] = sums[token][i] - given[token][i] - bias[i];
    });
    store_.close(addends);
    return missing;
  }

  void encode(int linear, const std::optional<Refit>& refit, const FeedbackRounder& rounder,
              const ByteSink& sink) {
    const int index = graph_.nodes[linear].tensors[0];
    const Tensor& tensor = graph_.tensors[index];
    const RowSource refitted = [&](int first_row, std::span<float> values) {
      inputs_[index].source(first_row, values);
      if (refit) refit->apply(refit_strength, first_row, values);
    };
    // Nothing runs the head, so memory need not follow the vocabulary.
    const bool is_head = graph_.blocks.back().begin <= linear;
    const ByteSink to_run = is_head ? nullptr : quantized_.supply(index);
    encode_rows(tensor, refitted, strip_width, pool_, sink,
                [&](int first_row, auto weights, CodeRows& rounded) {
                  rounder.round(tensor.scheme, weights, rounded);
                  if (to_run) pack_codes(quantized_graph_.tensors[index], first_row, rounded, to_run);
                });
  }

  const Graph& graph_;
  std::span<const TensorInput> inputs_;
  ThreadPool& pool_;
  const Graph quantized_graph_;
  const FloatStandIn float_graph_;
  ValueStore store_;
  StagedPass quantized_;
  StagedPass float_;
  Workspace missing_;
  double tokens_ = 0;
};

}  // namespace

std::set<int> encode_with_gptq(const Graph& graph, std::span<const TensorInput> inputs,
                               const GptqOptions& options, ThreadPool& pool,
                               const std::function<ByteSink(const Tensor&)>& sink_for) {
  const std::vector<GptqStage> stages = gptq_stages(graph);
  if (stages.empty()) return {};
  if (std::ranges::all_of(options.sequences, &std::vector<Token>::empty)) {
    throw InputError("GPTQ needs calibration text");
  }
  Gptq gptq(graph, inputs, options, pool);
  std::set<int> encoded;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (options.progress)
      options.progress("GPTQ", static_cast<double>(i) / static_cast<double>(stages.size()));
    gptq.run(stages[i], sink_for);
    for (const int linear : stages[i].linears) encoded.insert(graph.nodes[linear].tensors[0]);
  }
  if (options.progress) options.progress("GPTQ", 1);
  return encoded;
}

}  // namespace assay
