#include "assay/exporters/budget/sensitivity.h"

#include <algorithm>
#include <numeric>

#include "assay/backends/cpu/executor.h"
#include "assay/backends/native/native.h"
#include "assay/exporters/budget/head_divergence.h"
#include "assay/exporters/quantization/encoded_weights.h"
#include "assay/exporters/quantization/stand_ins.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

// The bits that a matrix deserves follow the logarithm of its sensitivity, so a rough measure does.
constexpr std::size_t sample_sequences = 4;
constexpr std::size_t sample_tokens = 128;
constexpr std::size_t most_bands = 8;

/// The starts of a few sequences from all over the text, cut to one length.
std::vector<std::span<const Token>> sample_of(std::span<const std::vector<Token>> sequences) {
  std::size_t length = 0;
  for (const std::vector<Token>& tokens : sequences)
    length = std::max(length, std::min(tokens.size(), sample_tokens));
  if (length < 2) throw InputError("a size target needs calibration text");
  std::vector<std::span<const Token>> whole;
  for (const std::vector<Token>& tokens : sequences) {
    if (tokens.size() >= length) whole.emplace_back(tokens.data(), length);
  }
  std::vector<std::span<const Token>> sample(std::min(sample_sequences, whole.size()));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = whole[i * whole.size() / sample.size()];
  return sample;
}

double squared_length(std::span<const float> x) {
  return std::inner_product(x.begin(), x.end(), x.begin(), 1e-30);
}

/// The squared error of a residual stream, with each token and then each channel brought to one size. The
/// next norm does the first, and the few huge channels can bear errors to match.
double relative_error(Rows exact, Rows rounded) {
  std::vector<double> sizes(exact.width, 1e-30);
  std::vector<double> errors(exact.width);
  for (int token = 0; token < exact.count; ++token) {
    const double weight = 1 / squared_length(exact[token]);
    for (int i = 0; i < exact.width; ++i) {
      const double error = rounded[token][i] - exact[token][i];
      sizes[i] += weight * exact[token][i] * exact[token][i];
      errors[i] += weight * error * error;
    }
  }
  return std::inner_product(errors.begin(), errors.end(), sizes.begin(), 1e-30, std::plus(), std::divides());
}

class Prober {
 public:
  Prober(const Checkpoint& checkpoint, Graph graph, std::span<const std::vector<Token>> sequences,
         ThreadPool& pool)
      : checkpoint_(checkpoint),
        pool_(pool),
        graph_(std::move(graph)),
        sample_(sample_of(sequences)),
        length_(static_cast<int>(sample_[0].size())),
        kernels_(native_kernels(pool)),
        weights_([this](const Tensor& tensor) { return input_of(tensor); }, pool) {}

  void probe_embedding() {
    const int index = graph_.nodes.front().tensors[0];
    const Tensor& table = graph_.tensors[index];
    exact_.resize(sample_.size() * length_ * table.columns);
    for (int i = 0; i < std::ssize(sample_); ++i)
      embed(table, source_of(checkpoint_, table), sample_[i], sequence(exact_, i));
    CodeRows codes;
    const Scheme scheme = probe_scheme();
    round_rows(scheme, Algorithm::search, exact_, std::vector<float>(table.columns, 1), codes);
    bands_.push_back({values_of(scheme, table.columns, codes), {{index, 1}}});
  }

  void probe_layer(const Block& block, bool starts_band) {
    const Values input = exact_;
    Executor executor = executor_for(block);
    for (Band& band : bands_) run(executor, band.values);
    executor.tap(observer(block));
    run(executor, exact_);
    if (starts_band) bands_.push_back({exact_});
    Band& band = bands_.back();

    for (int node = block.begin; node < block.end; ++node) {
      if (graph_.nodes[node].op != Op::linear) continue;
      const int matrix = graph_.nodes[node].tensors[0];
      Values rounded = input;
      set_scheme(matrix, probe_scheme());
      Executor probe = executor_for(block);
      run(probe, rounded);
      set_scheme(matrix, {});
      band.errors[matrix] = relative_error(rows(exact_), rows(rounded));
      for (std::size_t i = 0; i < rounded.size(); ++i) band.values[i] += rounded[i] - exact_[i];
    }
    for (const Tensor& tensor : graph_.tensors) weights_.forget(tensor);
  }

  std::map<int, Sensitivity> probe_head() && {
    const Block& block = graph_.blocks.back();
    const int tokens = rows(exact_).count;
    Values inputs = exact_;
    for (const Band& band : bands_) inputs.insert(inputs.end(), band.values.begin(), band.values.end());
    Executor before_head = executor_for({block.name, block.begin, block.end - 1});
    run(before_head, inputs);
    observer(block)(block.end - 2, rows(inputs).slice(0, tokens));

    const int head = graph_.nodes.back().tensors[0];
    set_scheme(head, probe_scheme());
    const Tensor& matrix = graph_.tensors[head];
    const HeadDivergences kl = head_divergences(matrix, input_of(matrix), rows(inputs), tokens, pool_);
    for (std::size_t i = 0; i < bands_.size(); ++i) share_out(bands_[i], kl.of_inputs[i]);
    found_[head].kl += kl.of_head;
    return std::move(found_);
  }

 private:
  using Values = std::vector<float>;

  /// The residual stream with some layers' matrices rounded.
  struct Band {
    Values values;
    std::map<int, double> errors;  ///< By matrix, at the end of its own block.
  };

  TensorInput input_of(const Tensor& tensor) {
    const auto found = found_.find(static_cast<int>(&tensor - graph_.tensors.data()));
    const bool is_seen = found != found_.end() && tensor.scheme.quantized();
    return {source_of(checkpoint_, tensor),
            {.mean_square = is_seen ? found->second.mean_square : std::span<float>()}};
  }

  Rows rows(Values& values) const {
    const int width = graph_.nodes.front().width;
    return {values.data(), static_cast<int>(values.size() / width), width};
  }
  Rows sequence(Values& values, int index) const { return rows(values).slice(index * length_, length_); }

  Executor executor_for(const Block& block) {
    return {graph_, {block.begin, block.end}, weights_, *kernels_, {length_, length_}};
  }

  void run(Executor& executor, Values& values) const {
    for (int i = 0; i < rows(values).count / length_; ++i)
      executor.run(sequence(values, i), 0, sequence(values, i));
  }

  /// Executors that were made before must not run again.
  void set_scheme(int matrix, const Scheme& scheme) {
    weights_.forget(graph_.tensors[matrix]);
    graph_.tensors[matrix].scheme = scheme;
  }

  Tap observer(const Block& block) {
    return [this, &block](int node, Rows value) {
      for (int reader = node + 1; reader < block.end; ++reader) {
        if (graph_.nodes[reader].op != Op::linear || graph_.nodes[reader].inputs[0] != node) continue;
        std::vector<float>& means = found_[graph_.nodes[reader].tensors[0]].mean_square;
        means.resize(value.width);
        const float share = 1 / static_cast<float>(sample_.size() * length_);
        for (int token = 0; token < value.count; ++token) {
          for (int i = 0; i < value.width; ++i) means[i] += share * value[token][i] * value[token][i];
        }
      }
    };
  }

  void share_out(const Band& band, double kl) {
    double total = 0;
    for (const auto& [matrix, error] : band.errors) total += error;
    for (const auto& [matrix, error] : band.errors) found_[matrix].kl += kl * error / total;
  }

  const Checkpoint& checkpoint_;
  ThreadPool& pool_;
  Graph graph_;
  std::vector<std::span<const Token>> sample_;
  int length_;
  std::unique_ptr<Kernels> kernels_;
  EncodedWeights weights_;
  Values exact_;
  std::vector<Band> bands_;
  std::map<int, Sensitivity> found_;
};

}  // namespace

std::map<int, Sensitivity> measure_sensitivity(const Checkpoint& checkpoint, const Graph& graph,
                                               std::span<const std::vector<Token>> sequences,
                                               ThreadPool& pool, const Progress& progress) {
  const FloatStandIn exact(graph);
  Prober prober(checkpoint, exact.graph, sequences, pool);
  prober.probe_embedding();
  const std::size_t layers = graph.blocks.size() - 2;
  // The first and last layers are unlike the rest, so each is a band of its own.
  const auto band_of = [&](std::size_t layer) {
    return layer == 0            ? 0
           : layer + 1 == layers ? most_bands - 1
                                 : 1 + (layer - 1) * (most_bands - 2) / (layers - 2);
  };
  for (std::size_t layer = 0; layer < layers; ++layer) {
    if (progress) progress("sensitivity", static_cast<double>(layer) / static_cast<double>(layers + 1));
    prober.probe_layer(exact.graph.blocks[layer + 1], layer == 0 || band_of(layer) != band_of(layer - 1));
  }
  return std::move(prober).probe_head();
}

}  // namespace assay
