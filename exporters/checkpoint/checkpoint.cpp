#include "assay/exporters/checkpoint/checkpoint.h"

#include <algorithm>
#include <array>
#include <map>

#include "assay/exporters/checkpoint/hugging_face.h"
#include "assay/exporters/checkpoint/implied_tensors.h"
#include "assay/exporters/checkpoint/joined_tensor.h"
#include "assay/exporters/checkpoint/meta.h"
#include "assay/exporters/checkpoint/weight_files.h"
#include "assay/runtime/tokenizer/tokenizer.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr const char* embedding_name = "model.embed_tokens.weight";
constexpr const char* head_name = "lm_head.weight";

/// Tables that some trainers save, and that the settings determine.
bool is_derived(std::string_view name) {
  constexpr std::array endings = {"rotary_emb.inv_freq", "rope.freqs", "freqs_cos", "freqs_sin",
                                  "attention.mask"};
  return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

bool feeds_rope(std::string_view name) {
  return name.find("self_attn.q_") != std::string_view::npos ||
         name.find("self_attn.k_") != std::string_view::npos;
}

class StoredCheckpoint final : public Checkpoint {
 public:
  StoredCheckpoint(const fs::path& path, const fs::path& params) : origin_(path) {
    const WeightFiles weights = find_weight_files(path);
    folder_ = weights.folder;
    files_ = weights.shards;
    if (weights.index) files_.push_back(*weights.index);
    stored_ = read_weight_files(weights.shards);
    is_meta_ = has_meta_names(stored_);
    if (is_meta_) {
      read_meta_settings(params);
    } else {
      read_hugging_face_settings(params);
    }
    resolve_tie();
    take_tensors();
  }

  const ModelConfig& config() const override { return config_; }
  std::vector<fs::path> files() const override { return files_; }
  std::optional<fs::path> tokenizer() const override { return Tokenizer::locate(folder_); }

  void read(const std::string& tensor, int first_row, std::span<float> values) const override {
    tensors_.at(tensor).read(first_row, values);
  }

 private:
  void read_hugging_face_settings(const fs::path& params) {
    const std::vector<fs::path> files = hugging_face_config_files(folder_);
    settings_origin_ = files.front();
    if (!params.empty() && fs::weakly_canonical(params) != fs::weakly_canonical(files.front())) {
      throw InputError(
          "{}: the tensors do not have Meta's names, so the settings come from {}; leave out --params",
          origin_, settings_origin_);
    }
    config_ = read_hugging_face_config(folder_);
    files_.insert(files_.end(), files.begin(), files.end());
  }

  // Settings saved with the weights are surely theirs, while a params.json beside them may be another
  // model's.
  ModelSettings find_meta_settings(const fs::path& params) {
    if (params.empty() && !stored_.settings.empty()) return {stored_.settings, origin_ + " (model_args)"};
    const fs::path file = params.empty() ? folder_ / "params.json" : params;
    if (params.empty() && !fs::exists(file)) {
      throw InputError("{}: there is no params.json beside the weights; name one with --params", origin_);
    }
    files_.push_back(file);
    return ModelSettings::read(file);
  }

  void read_meta_settings(const fs::path& params) {
    const ModelSettings settings = find_meta_settings(params);
    const MetaParams meta = read_meta_params(settings, stored_);
    settings_origin_ = settings.origin();
    config_ = meta.config;
    interleaved_rope_ = meta.interleaved_rope;
  }

  std::string stored_name(const std::string& name) const { return is_meta_ ? meta_name(name) : name; }

  // Leaves a tied table stored under the embedding's name alone. Meta's layout ties by saving it twice.
  void resolve_tie() {
    auto& tensors = stored_.tensors;
    const auto head = tensors.find(stored_name(head_name));
    if (head == tensors.end() && !config_.tied) {
      throw InputError(
          "{}: tensor {} is missing; if the head is the embedding, set \"tie_word_embeddings\" in {}",
          origin_, stored_name(head_name), settings_origin_);
    }
    if (head == tensors.end() || (!config_.tied && !is_meta_)) return;

    const bool only_head =
        config_.tied && tensors.try_emplace(stored_name(embedding_name), head->second).second;
    const Shape shape = {config_.vocabulary, config_.width};
    if (only_head || join(embedding_name, shape).equals(join(head_name, shape))) {
      config_.tied = true;
      tensors.erase(head);
    } else if (config_.tied) {
      throw head->second.front().refusal(
          fmt::format("differs from the embedding, though {} ties them; set \"tie_word_embeddings\" to false",
                      settings_origin_));
    }
  }

  JoinedTensor join(const std::string& name, const Shape& shape) const {
    const auto found = stored_.tensors.find(stored_name(name));
    if (found == stored_.tensors.end()) {
      throw InputError("{}: tensor {} is missing, though {} implies it", origin_, stored_name(name),
                       settings_origin_);
    }
    return {found->second, shape, settings_origin_};
  }

  void take_tensors() {
    for (const auto& [name, shape] : implied_tensors(config_)) {
      JoinedTensor tensor = join(name, shape);
      if (interleaved_rope_ && feeds_rope(name)) tensor.split_rope_pairs(config_.head_dim);
      tensors_.emplace(name, std::move(tensor));
      stored_.tensors.erase(stored_name(name));
    }
    for (const auto& [name, parts] : stored_.tensors) {
      if (is_derived(name)) continue;
      throw parts.front().refusal(
          fmt::format("has no place in the model that {} describes", settings_origin_));
    }
  }

  std::string origin_;
  std::string settings_origin_;
  fs::path folder_;
  std::vector<fs::path> files_;
  bool is_meta_ = false;
  bool interleaved_rope_ = false;
  ModelConfig config_;
  StoredModel stored_;  // What take_tensors() has not claimed.
  std::map<std::string, JoinedTensor> tensors_;
};

}  // namespace

std::unique_ptr<Checkpoint> Checkpoint::open(const fs::path& path, const fs::path& params) {
  return std::make_unique<StoredCheckpoint>(path, params);
}

}  // namespace assay
