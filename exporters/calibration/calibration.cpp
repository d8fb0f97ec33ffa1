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
  explicit Observer(int width) : squares_(width), first_max_abs_(width), later_max_abs_(width) {}

  void see(int position, Rows value) {
    for (int token = 0; token < value.count; ++token) {
      const std::span<const float> row = value[token];
      std::vector<float>& max_abs = position + token == 0 ? first_max_abs_ : later_max_abs_;
      for (std::size_t i = 0; i < row.size(); ++i) {
        squares_[i] += static_cast<double>(row[i]) * row[i];
        max_abs[i] = std::max(max_abs[i], std::abs(row[i]));
      }
    }
    tokens_ += value.count;
  }

  ChannelStatistics statistics(const std::string& name) const {
    ChannelStatistics result{.later_max_abs = later_max_abs_};
    for (std::size_t i = 0; i < squares_.size(); ++i) {
      result.max_abs.push_back(std::max(first_max_abs_[i], later_max_abs_[i]));
      result.mean_square.push_back(static_cast<float>(squares_[i] / tokens_));
      if (!std::isfinite(result.mean_square.back()))
        throw InputError("calibration: '{}' is not finite", name);
    }
    return result;
  }

 private:
  std::vector<double> squares_;
  std::vector<float> first_max_abs_;
  std::vector<float> later_max_abs_;
  double tokens_ = 0;
};

/// By node: the input of every linear and attention.
std::map<int, Observer> place_observers(const Graph& graph) {
  std::map<int, Observer> observers;
  const auto observe = [&](int node) { observers.try_emplace(node, graph.nodes[node].width); };
  for (const Node& node : graph.nodes) {
    if (node.op == Op::linear || node.op == Op::attention) std::ranges::for_each(node.inputs, observe);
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

std::vector<std::vector<Token>> spread_sample(const std::vector<std::vector<Token>>& sequences,
                                              std::size_t most) {
  std::vector<std::vector<Token>> sample(std::min(most, sequences.size()));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = sequences[i * sequences.size() / sample.size()];
  return sample;
}

}  // namespace

int tokens_worth_observing(const Recipe& recipe) {
  // These run the model again over all of the text. Only the smoothing of static recipes needs statistics
  // first.
  if (recipe.static_bits() > 0) return 4096;
  if (recipe.algorithm == "gptq" && recipe.kv != KvMode::int8_static) return min_calibration_tokens;
  return CalibrationOptions().observed_tokens;
}

Calibration calibrate(const Checkpoint& checkpoint, std::span<const Token> tokens,
                      const CalibrationOptions& options) {
  if (std::ssize(tokens) < min_calibration_tokens) {
    throw InputError("calibration needs at least {} tokens of real text, and was given {}",
                     min_calibration_tokens, tokens.size());
  }
  if (options.sequence_length < 2) throw InputError("a calibration sequence needs at least 2 tokens");
  const int positions = checkpoint.config().max_positions;
  const int length = positions > 1 ? std::min(options.sequence_length, positions) : options.sequence_length;

  Calibration calibration{.sequences = cut_sequences(tokens, length, options.bos),
                          .tokens = static_cast<int>(tokens.size()),
                          .tokens_hash = hash_of(tokens)};
  const std::size_t observed = std::max(options.observed_tokens / length, 1);
  calibration.values = observe_channels(checkpoint, spread_sample(calibration.sequences, observed), options);
  return calibration;
}

ModelStatistics observe_channels(const Checkpoint& checkpoint, std::span<const std::vector<Token>> sequences,
                                 const CalibrationOptions& options) {
  const FloatModel model(checkpoint);
  std::map<int, Observer> observers = place_observers(model.graph());
  FloatModel::Options pass{.chunk = options.chunk, .threads = options.threads, .exact = false};
  pass.tap = [&](int, int position, int node, Rows value) {
    if (const auto found = observers.find(node); found != observers.end()) found->second.see(position, value);
    if (options.watch) options.watch(position, node, value);
  };
  if (options.progress)
    pass.progress = [&](std::string_view, double done) { options.progress("calibrate", done); };
  model.run(sequences, pass);

  ModelStatistics statistics;
  for (const auto& [node, observer] : observers) {
    const std::string& name = model.graph().nodes[node].name;
    statistics[name] = observer.statistics(name);
  }
  return statistics;
}

const ChannelStatistics& Calibration::statistics_of(const Node& node) const {
  const auto found = values.find(node.name);
  if (found == values.end() || std::ssize(found->second.max_abs) != node.width) {
    throw InputError("the calibration has nothing that fits '{}'; it was made with another model", node.name);
  }
  return found->second;
}

}  // namespace assay
