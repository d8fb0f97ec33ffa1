#include "assay/harness/run/inputs.h"

#include <algorithm>
#include <optional>
#include <random>
#include <span>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/harness/installation.h"
#include "assay/harness/models/locate.h"
#include "assay/harness/peers/peers.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/tokenizer/text_stream.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

using Tokens = std::vector<Token>;

constexpr std::size_t max_text_bytes = 64 << 20;

/// Calibration takes passages of this length from all over its text, to meet every kind that the text mixes.
constexpr int calibration_passage = 128;

/// Two texts that share a run this long share more than a chat template or a stock phrase.
constexpr std::size_t shared_passage = 64;

/// `count` passages, spread evenly over `text`, which must hold them.
std::vector<Tokens> spread_passages(const Tokens& text, int count, int length) {
  std::vector<Tokens> passages;
  for (int index = 0; index < count; ++index) {
    const auto start = text.begin() + std::ssize(text) / count * index;
    passages.emplace_back(start, start + length);
  }
  return passages;
}

bool overlap(const std::vector<Tokens>& windows, const Tokens& calibration) {
  for (const std::span<const Token> window : windows) {
    for (std::size_t start = 0; start + shared_passage <= window.size(); ++start) {
      if (!std::ranges::search(calibration, window.subspan(start, shared_passage)).empty()) return true;
    }
  }
  return false;
}

}  // namespace

/// A checkpoint and its tokenizer.
class InputSource::Model {
 public:
  explicit Model(const std::string& name) : name_(name), path_(fs::absolute(locate_model(name))) {
    const auto checkpoint = Checkpoint::open(path_);
    config_ = checkpoint->config();
    std::vector<fs::path> files = checkpoint->files();
    if (const auto file = checkpoint->tokenizer()) {
      tokenizer_ = Tokenizer::load(*file);
      tokenizer_file_ = *file;
      files.push_back(*file);
    }
    for (const fs::path& file : files) hash_ += hash_of_file(file);
    hash_ = hash_of(hash_);
  }

  Inputs inputs(const Cell& cell) {
    const Workload work = cell.workload();
    const fs::path bundled = data_folder() / "bundled";
    const std::string scored = cell.setting("text", bundled / "evaluation.txt");
    const std::string calibrated = cell.setting("calibration_file", bundled / "calibration.txt");

    Inputs inputs{.model = path_, .checkpoint_hash = hash_, .random_text = !tokenizer_};
    if (cell.is_scored()) {
      inputs.windows = windows(scored, work);
      for (const Tokens& window : inputs.windows) inputs.windows_hash += hash_of(window);
      inputs.windows_hash = hash_of(inputs.windows_hash);
    }
    if (cell.is_timed()) inputs.timing = repeated(scored, work.depth + work.prompt + work.generate);
    if (cell.is_timed_by_llama_main() && tokenizer_) {
      inputs.prompt_text = decode(*tokenizer_, std::span(inputs.timing).first(work.depth + work.prompt));
      inputs.tokenizer = tokenizer_file_;
    }
    if (cell.is_calibrated()) inputs.calibration = calibration(calibrated, cell.number("calibration_tokens"));

    if (cell.is_scored() && cell.is_calibrated() && tokenizer_ &&
        (text(scored) == text(calibrated) || overlap(inputs.windows, inputs.calibration))) {
      throw InputError(
          "{} and {} share a passage, and scoring what was calibrated on would flatter the result", scored,
          calibrated);
    }
    return inputs;
  }

 private:
  /// What starts a sequence: the BOS, if the tokenizer has one.
  Tokens opening() const {
    const std::optional<Token> bos = tokenizer_ ? tokenizer_->bos() : std::nullopt;
    return bos ? Tokens{*bos} : Tokens{};
  }

  Tokens random_ids(std::uint32_t seed) const {
    std::mt19937 random(seed);
    Tokens ids(max_cell_number);
    for (Token& id : ids) id = static_cast<Token>(random() % config_.vocabulary);
    return ids;
  }

  const Tokens& text(const std::string& file) {
    if (const auto found = texts_.find(file); found != texts_.end()) return found->second;
    const std::string content = read_text(file, max_text_bytes);
    Tokens ids = tokenizer_ ? tokenizer_->encode(content)
                            : random_ids(std::stoul(hash_of(content).substr(0, 8), nullptr, 16));
    if (ids.empty()) throw InputError("{}: the file is empty", file);
    if (std::ranges::max(ids) >= config_.vocabulary) {
      throw InputError("{}: its tokenizer gives id {}, but the model has only {}", name_,
                       std::ranges::max(ids), config_.vocabulary);
    }
    return texts_[file] = std::move(ids);
  }

  /// A short text gives fewer windows, and then a shorter one.
  std::vector<Tokens> windows(const std::string& file, const Workload& work) {
    const Tokens& ids = text(file);
    const Tokens start = opening();
    const int size = static_cast<int>(ids.size());
    const int length = std::min(size, work.window - static_cast<int>(start.size()));
    if (length + std::ssize(start) < 2) throw InputError("{}: one token is too little to score", file);
    std::vector<Tokens> passages = spread_passages(ids, std::min(work.windows, size / length), length);
    for (Tokens& passage : passages) passage.insert(passage.begin(), start.begin(), start.end());
    return passages;
  }

  Tokens calibration(const std::string& file, int count) {
    const Tokens& ids = text(file);
    if (std::ssize(ids) < count) {
      throw InputError("{}: it has {} tokens, and the matrix calibrates on {}", file, ids.size(), count);
    }
    const int pieces = std::max(1, count / calibration_passage);
    Tokens tokens = opening();
    for (const Tokens& passage : spread_passages(ids, pieces, count / pieces)) {
      tokens.insert(tokens.end(), passage.begin(), passage.end());
    }
    tokens.resize(std::min<std::size_t>(tokens.size(), count));
    return tokens;
  }

  Tokens repeated(const std::string& file, int count) {
    const Tokens& ids = text(file);
    Tokens tokens = opening();
    while (std::ssize(tokens) < count) tokens.insert(tokens.end(), ids.begin(), ids.end());
    return {tokens.begin(), tokens.begin() + count};
  }

  std::string name_;
  fs::path path_;
  ModelConfig config_;
  std::string hash_;
  std::unique_ptr<Tokenizer> tokenizer_;
  fs::path tokenizer_file_;
  std::map<std::string, Tokens> texts_;
};

InputSource::InputSource() = default;
InputSource::~InputSource() = default;

const Inputs& InputSource::inputs(const Cell& cell) {
  if (const auto found = inputs_.find(cell.settings); found != inputs_.end()) return found->second;
  // A finished program without a checkpoint is only timed, for which any small ids will do.
  const bool finished = peer_of_program(cell).has_value();
  const std::string name = finished ? cell.setting("checkpoint", "bundled") : cell.setting("model");
  std::unique_ptr<Model>& model = models_[name];
  if (!model) model = std::make_unique<Model>(name);
  Inputs made = model->inputs(cell);
  if (finished) made.program_hash = hash_of_file(cell.setting("model"));
  if (finished && !cell.settings.contains("checkpoint")) made.tokenizer.clear();
  if (cell.settings.contains("tokenizer"))
    made.tokenizer = InputFile(fs::absolute(cell.setting("tokenizer"))).path();
  return inputs_.emplace(cell.settings, std::move(made)).first->second;
}

}  // namespace assay
