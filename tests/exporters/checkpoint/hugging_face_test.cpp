#include "assay/exporters/checkpoint/hugging_face.h"

#include <cmath>
#include <numeric>

#include "assay/exporters/checkpoint/safetensors.h"
#include "exporters/checkpoint/sample_model.h"

namespace assay::sample {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view sizes = R"("vocab_size": 40, "hidden_size": 64, "num_hidden_layers": 1,
    "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 96)";
constexpr std::string_view llama3_rope = R"("factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192)";

std::string safetensors_of(const Weights& weights) {
  std::vector<StoredTensor> tensors;
  for (const auto& [name, values] : weights) tensors.push_back({.name = name, .shape = values.shape});
  std::string bytes = lay_out_safetensors(tensors);
  for (const auto& [name, values] : weights) bytes += bytes_of(values.data);
  return bytes;
}

std::string with_length(const std::string& header) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

class HuggingFace : public testing::Test {
 protected:
  HuggingFace() { configure(R"("rms_norm_eps": 1e-5)"); }

  void configure(std::string_view members, std::string_view type = "llama") const {
    folder.write("config.json", fmt::format(R"({{"model_type": "{}", {}, {}}})", type, sizes, members));
  }

  ModelConfig read(std::string_view members, std::string_view type = "llama") const {
    configure(members, type);
    return read_hugging_face_config(folder.path());
  }

  std::string refusal_of(std::string_view members, std::string_view type = "llama") const {
    return refusal([&] { read(members, type); });
  }

  std::string refusal_of_weights(std::string_view bytes) const {
    folder.write("model.safetensors", bytes);
    return open_refusal(folder.path());
  }

  Weights save_and_read(const Weights& stored) const {
    folder.write("model.safetensors", safetensors_of(stored));
    return read_weights(*Checkpoint::open(folder.path()));
  }

  void save_in_two_shards() const {
    Weights rest = weights;
    rest.erase(head);
    folder.write("model-00001-of-00002.safetensors", safetensors_of(rest));
    folder.write("model-00002-of-00002.safetensors", safetensors_of({{head, weights.at(head)}}));
    folder.write("model.safetensors.index.json", R"({"weight_map": {
        "model.norm.weight": "model-00001-of-00002.safetensors",
        "lm_head.weight": "model-00002-of-00002.safetensors"}})");
  }

  Scratch folder;
  Weights weights = random_weights(config());
};

TEST_F(HuggingFace, OldAndNewSpellingsGiveOneModel) {
  const ModelConfig old =
      read(fmt::format(R"("rope_theta": 5e5, "rope_scaling": {{"type": "llama3", {}}})", llama3_rope));
  EXPECT_EQ(old.rope_theta, 500000);
  EXPECT_EQ(old.rope_scaling, (RopeScaling{32, 1, 4, 8192}));
  EXPECT_EQ(old, read(fmt::format(R"("rope_scaling": null, "rope_parameters":
      {{"rope_type": "llama3", "rope_theta": 500000, {}}})",
                                  llama3_rope)));
}

TEST_F(HuggingFace, ConflictingSpellingsAreRefused) {
  EXPECT_THAT(
      refusal_of(R"("rope_theta": 1e4, "rope_parameters": {"rope_theta": 5e5})"),
      AllOf(HasSubstr("\"rope_theta\" is 10000"), HasSubstr("\"rope_parameters.rope_theta\" is 500000")));
}

TEST_F(HuggingFace, TheWeightFileDecidesTheStorageType) {
  for (const char* members :
       {R"("dtype": "float16")", R"("torch_dtype": "bfloat16")", R"("use_cache": true)"}) {
    configure(members);
    EXPECT_EQ(save_and_read(weights), weights) << members;
  }
}

TEST_F(HuggingFace, FamiliesImplyTheirBiasesAndNorms) {
  const auto parts = [](const ModelConfig& c) {
    return std::array{c.qkv_bias, c.output_bias, c.ffn_bias, c.qk_norm};
  };
  EXPECT_THAT(parts(read(R"("attention_bias": true, "mlp_bias": true)")),
              ElementsAre(true, true, true, false));
  EXPECT_THAT(parts(read(R"("use_sliding_window": false, "sliding_window": 4096)", "qwen2")),
              ElementsAre(true, false, false, false));
  EXPECT_THAT(parts(read(R"("head_dim": 16)", "qwen3")), ElementsAre(false, false, false, true));
  EXPECT_EQ(read(R"("use_cache": true)", "qwen3").head_dim, 128);
}

TEST_F(HuggingFace, OtherMathsAndBadValuesAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("hidden_act": "gelu")", "hidden_act"},
      {R"("rope_scaling": {"rope_type": "yarn", "factor": 4})", "yarn"},
      {R"("rope_parameters": {"type": "linear", "factor": 4})", "linear"},
      {R"("rope_scaling": {"factor": 4})", "rope_type"},
      {R"("rope_scaling": {"rope_type": "llama3"})", "factor"},
      {R"("rope_scaling": "llama3")", "rope_scaling"},
      {R"("partial_rotary_factor": 0.75)", "partial_rotary_factor"},
      {R"("use_sliding_window": true)", "use_sliding_window"},
      {R"("sliding_window": 64)", "sliding_window"},
      {R"("layer_types": ["full_attention", "sliding_attention"])", "sliding_attention"},
      {R"("rope_interleaved": true)", "rope_interleaved"},
      {R"("quantization_config": {"bits": 4})", "quantization_config"},
      {R"("auto_map": {"AutoModelForCausalLM": "custom.Model"})", "auto_map"},
      {R"("tie_word_embeddings": "false")", "tie_word_embeddings"},
      {R"("head_dim": 8.5)", "head_dim"},
      {R"("head_dim": 4294967304)", "head_dim"},
      {R"("head_dim": 7)", "head size"},
      {R"("rope_theta": 0)", "theta"},
      {R"("rms_norm_eps": 1e999)", "not valid JSON"},
      {R"("x": )" + std::string(100, '['), "nested"},
      {R"("x": ")" + std::string(2 << 20, 'a'), "limit"},
  };
  for (const auto& [members, cause] : cases) {
    EXPECT_THAT(refusal_of(members), AllOf(HasSubstr("config.json"), HasSubstr(cause)));
  }
  EXPECT_THAT(refusal_of(R"("use_cache": true)", "gemma2"), HasSubstr("gemma2"));
}

TEST_F(HuggingFace, StopIdsComeFromBothFilesAndAreNeverInvented) {
  EXPECT_EQ(read(R"("eos_token_id": null)").bos, std::nullopt);
  EXPECT_THAT(read(R"("eos_token_id": null)").eos, ElementsAre());
  folder.write("generation_config.json", R"({"eos_token_id": [9, 2, 151643]})");
  const ModelConfig config = read(R"("bos_token_id": 1, "eos_token_id": 2)");
  EXPECT_EQ(config.bos, 1);
  EXPECT_THAT(config.eos, ElementsAre(2, 9));
}

TEST_F(HuggingFace, AConfigSavedOnWindowsReadsTheSame) {
  folder.write("config.json", "\xEF\xBB\xBF" + replaced(read_file(folder / "config.json"), "\n", "\r\n"));
  EXPECT_EQ(read_hugging_face_config(folder.path()), config());
}

TEST_F(HuggingFace, ATiedTableIsAcceptedUnderEitherNameOrBoth) {
  configure(R"("tie_word_embeddings": true)");
  EXPECT_THAT(refusal_of_weights(safetensors_of(weights)), HasSubstr("differs from the embedding"));

  Weights tied = weights;
  tied.erase(head);
  EXPECT_EQ(save_and_read(tied), tied);
  weights[head] = weights[embedding];
  EXPECT_EQ(save_and_read(weights), tied);
  weights.erase(embedding);
  EXPECT_EQ(save_and_read(weights), tied);
}

TEST_F(HuggingFace, AnUntiedModelNeedsItsHead) {
  weights.erase(head);
  EXPECT_THAT(refusal_of_weights(safetensors_of(weights)), HasSubstr("lm_head.weight is missing"));
}

TEST_F(HuggingFace, TensorsMustBeThoseThatTheSettingsImply) {
  weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = {{4}, std::vector<float>(4)};
  EXPECT_EQ(refusal_of_weights(safetensors_of(weights)), "(accepted)");
  weights["model.layers.0.self_attn.q_proj.bias"] = {{64}, std::vector<float>(64)};
  EXPECT_THAT(refusal_of_weights(safetensors_of(weights)), HasSubstr("q_proj.bias has no place"));
  weights["model.layers.0.mlp.up_proj.weight"].shape = {64, 96};
  EXPECT_THAT(refusal_of_weights(safetensors_of(weights)),
              AllOf(HasSubstr("[64, 96]"), HasSubstr("[96, 64]")));
  weights.erase("model.layers.0.input_layernorm.weight");
  EXPECT_THAT(refusal_of_weights(safetensors_of(weights)), HasSubstr("input_layernorm.weight is missing"));
}

TEST_F(HuggingFace, ShardsOpenFromTheFolderOrFromAnyOfTheirFiles) {
  save_in_two_shards();
  for (const char* name : {"", "model-00002-of-00002.safetensors", "model.safetensors.index.json"}) {
    const auto checkpoint = Checkpoint::open(folder / name);
    EXPECT_EQ(read_weights(*checkpoint), weights);
    EXPECT_EQ(checkpoint->files().size(), 4);
  }
  fs::remove(folder / "model-00002-of-00002.safetensors");
  EXPECT_THAT(open_refusal(folder.path()), HasSubstr("model-00002-of-00002.safetensors: No such file"));
}

TEST_F(HuggingFace, AnIndexCannotPointOutsideItsFolder) {
  folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "../model.safetensors"}})");
  EXPECT_THAT(open_refusal(folder.path()), HasSubstr("not the name of a file beside the index"));
}

TEST_F(HuggingFace, ReadsAnyRunOfRowsAndNothingPastThem) {
  const auto checkpoint = Checkpoint::open(folder.write("mine.safetensors", safetensors_of(weights)));
  std::vector<float> rows(3 * 64);
  checkpoint->read(head, 37, rows);
  EXPECT_EQ(rows, std::vector(weights[head].data.end() - 3 * 64, weights[head].data.end()));
  EXPECT_THROW(checkpoint->read(head, 38, rows), std::out_of_range);
}

TEST_F(HuggingFace, AFileCutShortGivesBothSizes) {
  const std::string bytes = safetensors_of(weights);
  EXPECT_THAT(refusal_of_weights(bytes.substr(0, bytes.size() - 1)),
              AllOf(HasSubstr("model.safetensors"),
                    HasSubstr(fmt::format("expected {} bytes, found {}", bytes.size(), bytes.size() - 1))));
}

TEST_F(HuggingFace, WhatIsNotAFloatCheckpointIsNamed) {
  EXPECT_THAT(open_refusal(folder.path()), HasSubstr("no weights here"));
  EXPECT_THAT(refusal_of_weights("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal_of_weights(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of_weights("GGUF and the rest"), HasSubstr("GGUF is not supported"));
  EXPECT_THAT(refusal_of_weights("<!DOCTYPE html>"), HasSubstr("neither a safetensors file"));
  EXPECT_THAT(refusal_of_weights(std::string(8, '\xff') + "{}"), HasSubstr("the limit is"));
  EXPECT_THAT(
      refusal_of_weights(with_length(R"({"w": {"dtype": "I8", "shape": [1], "data_offsets": [0, 1]}})")),
      HasSubstr("w is stored as I8"));
  EXPECT_THAT(refusal_of_weights(with_length(
                  R"({"w": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})")),
              HasSubstr("impossible shape"));
}

TEST_F(HuggingFace, DamagedFilesAreRefusedOrRead) {
  const std::string bytes = safetensors_of(weights);
  const auto write_weights = [&](std::string_view damaged) { folder.write("model.safetensors", damaged); };
  EXPECT_GT(count_refusals(folder.path(), bytes, bytes.find("}}") + 2, 400, write_weights), 350);

  write_weights(bytes);
  const std::string text = hugging_face_config_text(config());
  const auto write_config = [&](std::string_view damaged) { folder.write("config.json", damaged); };
  EXPECT_GT(count_refusals(folder.path(), text, text.size(), 400, write_config), 200);
}

TEST(RandomCheckpoint, KeepsEverySettingInEveryMix) {
  ModelConfig wanted = config();
  wanted.head_dim = 16;
  wanted.max_positions = 777;
  wanted.norm_epsilon = 3e-6F;
  wanted.rope_theta = 123456.5;
  wanted.rope_scaling = RopeScaling{16, 2, 8, 128};
  wanted.bos = 3;
  wanted.eos = {5, 4};
  for (int mix = 0; mix < 32; ++mix) {
    int bit = 0;
    for (bool* part :
         {&wanted.qkv_bias, &wanted.output_bias, &wanted.ffn_bias, &wanted.qk_norm, &wanted.tied}) {
      *part = (mix >> bit++ & 1) != 0;
    }
    const Scratch folder;
    write_random_checkpoint(wanted, folder.path());
    EXPECT_EQ(Checkpoint::open(folder.path())->config(), wanted) << mix;
  }
}

TEST(RandomCheckpoint, ValuesFollowTheSeedAndTheType) {
  ModelConfig large = config();
  large.vocabulary = 1500;  // Longer than the buffers of the writer and the reader.
  const Weights exact = random_weights(large);
  EXPECT_EQ(random_weights(large), exact);
  EXPECT_NE(random_weights(large, DType::fp32, 2).at(head), exact.at(head));
  for (const DType type : {DType::fp16, DType::bf16}) {
    Values rounded = exact.at(head);
    for (float& value : rounded.data) value = round_to(type, value);
    EXPECT_EQ(random_weights(large, type).at(head), rounded);
  }
}

TEST(RandomCheckpoint, ScalesKeepActivationsNearOne) {
  ModelConfig biased = config();
  biased.qkv_bias = true;
  const Weights weights = random_weights(biased);
  const auto deviation = [&](const std::string& name, double mean) {
    const std::vector<float>& values = weights.at("model.layers.0." + name).data;
    const auto add_square = [&](double sum, double value) { return sum + (value - mean) * (value - mean); };
    return std::sqrt(std::accumulate(values.begin(), values.end(), 0.0, add_square) / values.size());
  };
  EXPECT_NEAR(deviation("mlp.down_proj.weight", 0), 1 / std::sqrt(96.0), 0.005);
  EXPECT_NEAR(deviation("input_layernorm.weight", 1), 0.1, 0.03);
  EXPECT_NEAR(deviation("self_attn.q_proj.bias", 0), 0.1, 0.03);
}

}  // namespace
}  // namespace assay::sample
