// Finding static ranges in chunks, against a token at a time. $ASSAY_MODEL and $ASSAY_TEXT replace the
// bundled model and text. Each run fails unless its ranges are those of the first run on as many tokens:
// exactly, or for the fp32 program within one step of an 8-bit grid.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <cstdlib>

#include "assay/backends/backends.h"
#include "assay/exporters/activations/ranges.h"
#include "assay/exporters/export.h"
#include "assay/harness/installation.h"
#include "assay/harness/models/locate.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {
namespace {

using Tokens = std::span<const Token>;

constexpr int sequence_length = 512;

const Checkpoint& checkpoint() {
  const char* name = std::getenv("ASSAY_MODEL");
  static const auto opened = Checkpoint::open(locate_model(name != nullptr ? name : "bundled"));
  return *opened;
}

/// The text, repeated if it is too short.
std::vector<Token> first_tokens(std::size_t count) {
  const char* given = std::getenv("ASSAY_TEXT");
  const std::string text = read_text(given != nullptr ? given : data_folder() / "bundled/calibration.txt");
  const std::vector<Token> all = Tokenizer::load(*checkpoint().tokenizer())->encode(text);
  std::vector<Token> tokens(count);
  for (std::size_t i = 0; i < count; ++i) tokens[i] = all[i % all.size()];
  return tokens;
}

/// Between the ends that two observers saw, as a share of the range.
double largest_gap(const Ranges& some, const Ranges& others) {
  double largest = 0;
  for (const auto& [name, range] : some) {
    const Range a = range.seen;
    const Range b = others.at(name).seen;
    largest = std::max<double>(
        largest, std::max(std::abs(a.low - b.low), std::abs(a.high - b.high)) / (a.high - a.low));
  }
  return largest;
}

/// By the number of tokens.
std::map<std::int64_t, Ranges> first_found;

template <class Observe>
void find_ranges(benchmark::State& state, bool exactly, Observe observe) {
  const std::vector<Token> tokens = first_tokens(state.range(0));
  for ([[maybe_unused]] auto iteration : state) {
    RangeObserver observer(checkpoint(), {.qmode = "8a8w"});
    observe(tokens, observer);
    const Ranges ranges = observer.ranges(0);
    const Ranges& first = first_found.try_emplace(state.range(0), ranges).first->second;
    const double gap = state.counters["largest_gap"] = largest_gap(first, ranges);
    if (exactly ? first != ranges : gap > 1.0 / 255)
      state.SkipWithError(fmt::format("the ranges differ by {}", gap).c_str());
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

/// All of the text passes through one block before the next is read.
void by_block(benchmark::State& state, int chunk) {
  find_ranges(state, true, [&](Tokens tokens, RangeObserver& observer) {
    calibrate(checkpoint(), tokens,
              {.sequence_length = sequence_length,
               .chunk = chunk,
               .watch = [&](int position, int node, Rows value) { observer.see(position, node, value); }});
  });
}

/// Each token passes through the whole float program, as it does in decoding. The head is left out.
void stepped_program(benchmark::State& state) {
  const std::filesystem::path path = std::filesystem::temp_directory_path() / "calibration_benchmark.assay";
  export_program(checkpoint(), {.recipe = {.backend = "native"}}, path);
  Session session = open_session(path);
  std::filesystem::remove(path);
  session.feed(std::array{0}, 1);  // Pages the weights in.
  find_ranges(state, false, [&](Tokens tokens, RangeObserver& observer) {
    session.engine().tap([&](int node, Rows value) { observer.see(session.position() - 1, node, value); });
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (i % sequence_length == 0) session.rewind();
      session.feed(tokens.subspan(i, 1), 0);
    }
  });
}

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(sequence_length)->Arg(8192)->Iterations(1)->UseRealTime()->Unit(benchmark::kSecond);
}

BENCHMARK_CAPTURE(by_block, chunked, CalibrationOptions().chunk)->Apply(sizes);
BENCHMARK_CAPTURE(by_block, stepped, 1)->Apply(sizes);
BENCHMARK(stepped_program)->Apply(sizes);

}  // namespace
}  // namespace assay
