// Tokenizers and the sampler. ASSAY_TOKENIZERS lists tokenizer files, separated by colons, and ASSAY_TEXT
// names the text to encode; both default to the bundled ones.

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <random>
#include <sstream>

#include "assay/harness/installation.h"
#include "assay/runtime/generation/sampler.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/text_stream.h"

namespace assay {
namespace {

std::string setting(const char* variable, const char* bundled_file) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : (data_folder() / "bundled" / bundled_file).string();
}

std::string sample_text() { return read_text(setting("ASSAY_TEXT", "calibration.txt")); }

std::string one_long_word() {
  std::mt19937 random(1);
  std::string word(100'000, ' ');
  for (char& letter : word) letter = "etaoinshr"[random() % 9];
  return word;
}

void time_load(benchmark::State& state, const std::string& path) {
  const std::string bytes = read_file(path);
  while (state.KeepRunning()) benchmark::DoNotOptimize(Tokenizer::parse(bytes, path));
}

void time_encode(benchmark::State& state, const std::string& path, std::string (*make_text)()) {
  const auto tokenizer = Tokenizer::load(path);
  const std::string text = make_text();
  while (state.KeepRunning()) benchmark::DoNotOptimize(tokenizer->encode(text));
  state.SetBytesProcessed(state.iterations() * std::ssize(text));
}

void time_decode(benchmark::State& state, const std::string& path) {
  const auto tokenizer = Tokenizer::load(path);
  const std::vector<Token> ids = tokenizer->encode(sample_text());
  while (state.KeepRunning()) benchmark::DoNotOptimize(decode(*tokenizer, ids));
  state.SetItemsProcessed(state.iterations() * std::ssize(ids));
}

const bool registered = [] {
  std::istringstream paths(setting("ASSAY_TOKENIZERS", "model/tokenizer.json"));
  for (std::string path; std::getline(paths, path, ':');) {
    const auto add = [&](const std::string& kind, auto function, auto... arguments) {
      const std::string name = kind + '/' + std::filesystem::path(path).filename().string();
      benchmark::RegisterBenchmark(name.c_str(), function, path, arguments...)->Unit(benchmark::kMillisecond);
    };
    add("load", time_load);
    add("encode", time_encode, sample_text);
    add("encode_long_word", time_encode, one_long_word);
    add("decode", time_decode);
  }
  return true;
}();

/// The argument is the size of the vocabulary.
void sample(benchmark::State& state, Sampling sampling) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 3);
  std::vector<float> logits(state.range());
  for (float& logit : logits) logit = normal(random);
  Sampler sampler(sampling);
  while (state.KeepRunning()) benchmark::DoNotOptimize(sampler.sample(logits));
}

void vocabularies(benchmark::internal::Benchmark* family) {
  family->Arg(49152)->Arg(128256)->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(sample, greedy, Sampling{.temperature = 0})->Apply(vocabularies);
BENCHMARK_CAPTURE(sample, top_p, Sampling{})->Apply(vocabularies);
BENCHMARK_CAPTURE(sample, top_k, Sampling{.top_k = 40})->Apply(vocabularies);

}  // namespace
}  // namespace assay
