#include "assay/exporters/calibration/calibration.h"

#include <algorithm>
#include <cmath>

#include "assay/exporters/float_model.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"

namespace assay {
namespace {

class Observer {
 public:
  explicit Observer(int width) : squares_(width), max_abs_(width) {}

  void see(Rows value) {
    for (int token = 0; token < value.count; ++token) {
      const std::span<const float> row = value[token];
      for (std::size_t i = 0; i < row.size(); ++i) {
        squares_[i] += static_cast<double>(row[i]) * row[i];
        max_abs_[i] = std::max(max_abs_[i], std::abs(row[i]));
      }
    }
    tokens_ += value.count;
  }

  ChannelStatistics statistics(const std::string& name) const {
    ChannelStatistics result{.max_abs = max_abs_};
    for (const double sum : squares_) {
      result.mean_square.push_back(static_cast<float>(sum / tokens_));
      if (!std::isfinite(result.mean_square.back()))
        throw InputError("calibration: '{}' is not finite", name);
    }
    return result;
  }

 private:
  std::vector<double> squares_;
  std::vector<float> max_abs_;
  double tokens_ = 0;
};

/// By node: the input of every linear, and the keys and values of every attention.
std::map<int, Observer> place_observers(const Graph& graph) {
  std::map<int, Observer> observers;
  const auto observe = [&](int node) { observers.try_emplace(node, graph.nodes[node].width); };
  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear) observe(node.inputs[0]);
    if (node.op == Op::attention) std::for_each(node.inputs.begin() + 1, node.inputs.end(), observe);
  }
  return observers;
}

std::vector<std::vector<Token>> cut_sequences(std::span<const Token> tokens, int length,
                                              std::optional<Token> bos) {
  std::vector<std::vector<Token>> sequences;
  for (const Token token : tokens) {
    if (sequences.empty() || std::ssize(sequences.back()) == length) {
      sequences.emplace_back();
      if (bos && token != *bos) sequences.back().push_back(*bos);
    }
    sequences.back().push_back(token);
  }
  return sequences;
}

}  // namespace

Calibration calibrate(const Checkpoint& checkpoint, std::span<const Token> tokens,
                      const CalibrationOptions& options) {
  if (std::ssize(tokens) < min_calibration_tokens) {
    throw InputError("calibration needs at least {} tokens of real text, and was given {}",
                     min_calibration_tokens, tokens.size());
  }
  if (options.sequence_length < 2) throw InputError("a calibration sequence needs at least 2 tokens");
  const int positions = checkpoint.config().max_positions;
  const int length = positions > 1 ? std::min(options.sequence_length, positions) : options.sequence_length;

  const FloatModel model(checkpoint);
  std::map<int, Observer> observers = place_observers(model.graph());
  FloatModel::Options pass{.chunk = options.chunk, .threads = options.threads};
  pass.tap = [&](int, int, int node, Rows value) {
    if (const auto found = observers.find(node); found != observers.end()) found->second.see(value);
  };
  if (options.progress)
    pass.progress = [&](std::string_view, double done) { options.progress("calibrate", done); };
  Calibration calibration{.sequences = cut_sequences(tokens, length, options.bos),
                          .tokens = static_cast<int>(tokens.size()),
                          .tokens_hash = hash_of(tokens)};
  model.run(calibration.sequences, pass);

  for (const auto& [node, observer] : observers) {
    const std::string& name = model.graph().nodes[node].name;
    calibration.values[name] = observer.statistics(name);
  }
  return calibration;
}

}  // namespace assay
