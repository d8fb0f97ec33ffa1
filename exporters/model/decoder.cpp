#include "assay/exporters/model/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace assay {
namespace {

class DecoderBuilder {
 public:
  explicit DecoderBuilder(const ModelConfig& config) : config_(config) {}

  Graph build() && {
    const int table = tensor("model.embed_tokens.weight", config_.vocabulary, config_.width);
    frequencies_ = tensor(std::string(rope_tensor), 1, config_.head_dim / 2);
    int x = node({Op::embedding, "model.embed_tokens", config_.width, {}, {table}});
    end_block("embedding");

    for (int layer = 0; layer < config_.layers; ++layer) {
      const std::string name = fmt::format("model.layers.{}", layer);
      x = add(name + ".attention_residual", x,
              attention(name + ".self_attn", norm(name + ".input_layernorm", x, config_.width)));
      x = add(name + ".output", x,
              feed_forward(name + ".mlp", norm(name + ".post_attention_layernorm", x, config_.width)));
      end_block(fmt::format("layer {}", layer));
    }

    x = norm("model.norm", x, config_.width);
    const int head = config_.tied ? table : tensor("lm_head.weight", config_.vocabulary, config_.width);
    node({Op::linear, "lm_head", config_.vocabulary, {x}, {head}});
    end_block("head");
    return std::move(graph_);
  }

 private:
  int attention(const std::string& name, int x) {
    const int kv_width = config_.kv_heads * config_.head_dim;
    int q = linear(name + ".q_proj", x, config_.heads * config_.head_dim, config_.qkv_bias);
    int k = linear(name + ".k_proj", x, kv_width, config_.qkv_bias);
    const int v = linear(name + ".v_proj", x, kv_width, config_.qkv_bias);
    if (config_.qk_norm) {
      q = norm(name + ".q_norm", q, config_.head_dim);
      k = norm(name + ".k_norm", k, config_.head_dim);
    }
    q = node({Op::rope, name + ".q_rope", width(q), {q}, {frequencies_}, config_.head_dim});
    k = node({Op::rope, name + ".k_rope", width(k), {k}, {frequencies_}, config_.head_dim});
    const int mixed = node({Op::attention, name, width(q), {q, k, v}, {}, config_.head_dim});
    return linear(name + ".o_proj", mixed, config_.width, config_.output_bias);
  }

  int feed_forward(const std::string& name, int x) {
    const int gate = linear(name + ".gate_proj", x, config_.ffn_width, config_.ffn_bias);
    const int up = linear(name + ".up_proj", x, config_.ffn_width, config_.ffn_bias);
    const int gated = node({Op::swiglu, name + ".swiglu", config_.ffn_width, {gate, up}});
    return linear(name + ".down_proj", gated, config_.width, config_.ffn_bias);
  }

  int linear(const std::string& name, int x, int outputs, bool bias) {
    std::vector<int> tensors{tensor(name + ".weight", outputs, width(x))};
    if (bias) tensors.push_back(tensor(name + ".bias", 1, outputs));
    return node({Op::linear, name, outputs, {x}, tensors});
  }

  int norm(const std::string& name, int x, int run) {
    return node(
        {Op::rms_norm, name, width(x), {x}, {tensor(name + ".weight", 1, run)}, 0, config_.norm_epsilon});
  }

  int add(const std::string& name, int a, int b) { return node({Op::add, name, width(a), {a, b}}); }

  int width(int value) const { return graph_.nodes[value].width; }

  int node(Node node) {
    graph_.nodes.push_back(std::move(node));
    return static_cast<int>(graph_.nodes.size()) - 1;
  }

  int tensor(std::string name, int rows, int columns) {
    graph_.tensors.push_back({std::move(name), rows, columns});
    return static_cast<int>(graph_.tensors.size()) - 1;
  }

  void end_block(std::string name) {
    const int begin = graph_.blocks.empty() ? 0 : graph_.blocks.back().end;
    graph_.blocks.push_back({std::move(name), begin, static_cast<int>(graph_.nodes.size())});
  }

  const ModelConfig& config_;
  Graph graph_;
  int frequencies_ = 0;
};

// Channels that turn many times within the original context keep their frequency, those that turn less than
// about once are slowed by the factor, and those between are blended.
double stretch(double frequency, const RopeScaling& scaling) {
  const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
  if (turns >= scaling.high_freq_factor) return frequency;
  if (turns <= scaling.low_freq_factor) return frequency / scaling.factor;
  const double kept =
      (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
  return std::lerp(frequency / scaling.factor, frequency, kept);
}

}  // namespace

Graph build_decoder(const ModelConfig& config) { return DecoderBuilder(config).build(); }

std::vector<float> rope_frequencies(const ModelConfig& config) {
  std::vector<float> frequencies(config.head_dim / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    const double frequency = std::pow(config.rope_theta, -2.0 * static_cast<double>(i) / config.head_dim);
    frequencies[i] =
        static_cast<float>(config.rope_scaling ? stretch(frequency, *config.rope_scaling) : frequency);
  }
  return frequencies;
}

}  // namespace assay
