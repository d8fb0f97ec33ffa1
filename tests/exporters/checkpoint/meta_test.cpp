#include "assay/exporters/checkpoint/meta.h"

#include <zip.h>

#include "assay/exporters/checkpoint/pickle.h"
#include "exporters/checkpoint/sample_model.h"

namespace assay::sample {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;

constexpr std::string_view sizes =
    R"("dim": 64, "n_layers": 1, "n_heads": 8, "n_kv_heads": 2, "hidden_dim": 96)";

// Pieces of a pickle, as torch.save spells them.

std::string four_bytes(std::int32_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }
std::string integer(std::int64_t value) { return "J" + four_bytes(static_cast<std::int32_t>(value)); }
std::string text(const std::string& value) {
  return "X" + four_bytes(static_cast<int>(value.size())) + value;
}
std::string dict(const std::string& items) { return "}(" + items + "u"; }

std::string tuple(const Shape& values) {
  std::string items;
  for (const std::int64_t value : values) items += integer(value);
  return "(" + items + "t";
}

std::string view(const std::string& storage, int offset, const Shape& shape, const Shape& strides) {
  return fmt::format("ctorch._utils\n_rebuild_tensor_v2\n(({}ctorch\nFloatStorage\n{}{}{}tQ{}{}{}\x89tR",
                     text("storage"), text(storage), text("cpu"), integer(0), integer(offset), tuple(shape),
                     tuple(strides));
}

/// `extra` entries come last, so they replace tensors of the same name.
std::string state_dict(const Weights& weights, const std::string& prefix = "",
                       const std::string& extra = "") {
  std::string items;
  for (const auto& [name, values] : weights) {
    const Shape strides = values.shape.size() == 1 ? Shape{1} : Shape{values.shape[1], 1};
    items += text(prefix + name) + view(name, 0, values.shape, strides);
  }
  return "ccollections\nOrderedDict\n)R(" + items + extra + "u";
}

void write_archive(const fs::path& path, const std::string& object, const Weights& storages,
                   int method = ZIP_CM_STORE) {
  fs::remove(path);
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE, nullptr);
  const auto add = [&](const std::string& name, std::string_view bytes) {
    zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    zip_set_file_compression(archive, zip_file_add(archive, ("saved/" + name).c_str(), source, 0), method, 0);
  };
  const std::string pickle = "\x80\x02" + object + ".";
  add("data.pkl", pickle);
  for (const auto& [name, values] : storages) add("data/" + name, bytes_of(values.data));
  ASSERT_EQ(zip_close(archive), 0);
}

Values interleave_halves(const Values& values, int head_dim) {
  Values result = values;
  const auto width = std::ssize(values.data) / values.shape[0];
  for (int row = 0; row < values.shape[0]; ++row) {
    const int channel = row % head_dim;
    const int source = row - channel + channel / 2 + channel % 2 * head_dim / 2;
    std::copy_n(&values.data[source * width], width, &result.data[row * width]);
  }
  return result;
}

Weights in_meta_layout(const Weights& weights, bool interleave = true) {
  Weights result;
  for (const auto& [name, values] : weights) {
    const bool rotated = name.find(".q_") != std::string::npos || name.find(".k_") != std::string::npos;
    result[meta_name(name)] = interleave && rotated ? interleave_halves(values, 8) : values;
  }
  return result;
}

Values half_of(const Values& values, std::size_t axis, int half) {
  Values result{values.shape};
  result.shape[axis] /= 2;
  for (std::int64_t i = 0; i < std::ssize(values.data); ++i) {
    const std::int64_t index = axis == 0 ? i / values.shape[1] : i % values.shape[1];
    if (index / result.shape[axis] == half) result.data.push_back(values.data[i]);
  }
  return result;
}

Weights shard_of(const Weights& weights, int half, std::size_t embedding_axis) {
  Weights shard = weights;
  for (auto& [name, values] : shard) {
    if (values.shape.size() == 1) continue;
    const std::size_t axis = name.ends_with("wo.weight") || name.ends_with("w2.weight") ? 1 : 0;
    values = half_of(values, name == "tok_embeddings.weight" ? embedding_axis : axis, half);
  }
  return shard;
}

ModelConfig read_params(const std::string& members) {
  return read_meta_params({R"({"vocab_size": 40, )" + members + "}", "params.json"}, {}).config;
}

class MetaLayout : public testing::Test {
 protected:
  MetaLayout() { configure(R"("vocab_size": -1)"); }

  void configure(std::string_view members) const {
    folder.write("params.json", fmt::format("{{{}, {}}}", sizes, members));
  }

  void save(const Weights& tensors, int shard = 0, const std::string& extra = "") const {
    write_archive(folder / fmt::format("consolidated.{:02}.pth", shard), state_dict(tensors, "", extra),
                  tensors);
  }

  Weights read() const { return read_weights(*Checkpoint::open(folder.path())); }

  Scratch folder;
  fs::path file = folder / "consolidated.00.pth";
  Weights weights = random_weights(config());
  Weights stored = in_meta_layout(weights);
};

TEST_F(MetaLayout, ReadsAsHuggingFacesLayoutWithTheVocabularyInferred) {
  save(stored);
  EXPECT_EQ(Checkpoint::open(file)->config(), config());
  EXPECT_EQ(read(), weights);
}

TEST_F(MetaLayout, BiasesAndHeadNormsFollowTheRowsOfQAndK) {
  ModelConfig qwen = config();
  qwen.qkv_bias = qwen.qk_norm = true;
  weights = random_weights(qwen);
  for (const bool hf_rope : {false, true}) {
    configure(fmt::format(
        R"("attention_qkv_bias": true, "use_qk_norm": true, "qk_norm_before_rope": true, "use_hf_rope": {})",
        hf_rope));
    save(in_meta_layout(weights, !hf_rope));
    EXPECT_EQ(read(), weights);
  }
}

TEST_F(MetaLayout, ShardsAreJoinedAlongTheAxisThatTheirShapesShow) {
  for (const std::size_t embedding_axis : {0, 1}) {
    for (const int half : {0, 1}) save(shard_of(stored, half, embedding_axis), half);
    EXPECT_EQ(read(), weights);

    std::vector<float> rows(2 * 64);
    Checkpoint::open(folder / "consolidated.01.pth")->read(embedding, 19, rows);
    EXPECT_TRUE(std::equal(rows.begin(), rows.end(), &weights[embedding].data[19 * 64]));
  }
}

TEST_F(MetaLayout, CopiesInShardsMayDriftButNotDisagree) {
  save(shard_of(stored, 0, 0));
  stored["norm.weight"].data[5] *= 1.005F;
  save(shard_of(stored, 1, 0), 1);
  EXPECT_EQ(read(), weights);
  stored["norm.weight"].data[5] = 2;
  save(shard_of(stored, 1, 0), 1);
  EXPECT_THAT(open_refusal(file),
              AllOf(HasSubstr("01.pth: tensor norm.weight differs"), HasSubstr("value 5 is 2")));
}

TEST_F(MetaLayout, AMissingShardIsNoticed) {
  save(shard_of(stored, 0, 0));
  EXPECT_THAT(open_refusal(file), HasSubstr("a shard is missing"));
  save(shard_of(stored, 1, 0), 2);
  EXPECT_THAT(open_refusal(file), HasSubstr("consolidated.01.pth: No such file"));
}

TEST_F(MetaLayout, AHeadEqualToTheEmbeddingIsTied) {
  stored["output.weight"] = stored["tok_embeddings.weight"];
  save(stored);
  EXPECT_TRUE(Checkpoint::open(file)->config().tied);
  stored["output.weight"].data.back() += 1e-6F;
  save(stored);
  EXPECT_FALSE(Checkpoint::open(file)->config().tied);
  stored.erase("output.weight");
  save(stored);
  EXPECT_THAT(open_refusal(file), HasSubstr("output.weight is missing"));
}

TEST_F(MetaLayout, ViewsOfOneStorageAreFollowed) {
  const std::string key = "layers.0.attention.wk.weight";
  save(stored, 0, text("layers.0.attention.wv.weight") + view("output.weight", 3, {16, 64}, {128, 1}));
  const std::vector<float> values = read().at("model.layers.0.self_attn.v_proj.weight").data;
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(values[i], weights[head].data[3 + i / 64 * 128 + i % 64]);
  }
  save(stored, 0, text(key) + view(key, 0, {16, 64}, {1, 16}));
  EXPECT_THAT(open_refusal(file), HasSubstr(".contiguous()"));
  for (const int offset : {1, -1}) {
    save(stored, 0, text(key) + view(key, offset, {16, 64}, {64, 1}));
    EXPECT_THAT(open_refusal(file), HasSubstr("past the end"));
  }
}

TEST_F(MetaLayout, Llama2cKeepsItsSettingsWithTheWeights) {
  std::string arguments = text("dropout") + "G" + std::string(8, '\0');
  for (const auto& [key, value] : std::map<std::string, int>{{"dim", 64},
                                                             {"n_layers", 1},
                                                             {"n_heads", 8},
                                                             {"n_kv_heads", 2},
                                                             {"hidden_dim", 96},
                                                             {"vocab_size", 40},
                                                             {"max_seq_len", 256}}) {
    arguments += text(key) + integer(value);
  }
  const fs::path stories = folder / "stories.pt";
  write_archive(stories,
                dict(text("model") + state_dict(stored, "_orig_mod.") + text("model_args") + dict(arguments)),
                stored);
  EXPECT_EQ(read_weights(*Checkpoint::open(stories)), weights);
  EXPECT_EQ(Checkpoint::open(stories)->config().max_positions, 256);
  EXPECT_EQ(Checkpoint::open(stories, folder / "params.json")->config().max_positions, 0);
}

TEST_F(MetaLayout, MissingParamsAreAskedFor) {
  save(stored);
  fs::rename(folder / "params.json", folder / "other.json");
  EXPECT_THAT(open_refusal(file), HasSubstr("--params"));
  EXPECT_EQ(open_refusal(file, folder / "other.json"), "(accepted)");
}

TEST_F(MetaLayout, NothingInAPickleIsExecuted) {
  const fs::path witness = folder / "witness";
  save(stored, 0, text("payload") + "cos\nmkdir\n(" + text(witness) + "tR");
  EXPECT_THAT(open_refusal(file), HasSubstr("payload is not a plain float tensor but a call to mkdir"));
  EXPECT_FALSE(fs::exists(witness));
}

TEST_F(MetaLayout, OtherContainersAreNamed) {
  write_archive(file, state_dict(stored), stored, ZIP_CM_DEFLATE);
  EXPECT_THAT(open_refusal(file), HasSubstr("is compressed"));
  write_archive(file, replaced(state_dict(stored), "FloatStorage", "CharStorage"), stored);
  EXPECT_THAT(open_refusal(file), HasSubstr("stored as CharStorage"));
  write_archive(file, "cmodel\nTransformer\n)\x81", {});
  EXPECT_THAT(open_refusal(file), HasSubstr("state_dict()"));
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_THAT(open_refusal(file), HasSubstr("cut short"));
  write_file(file, "\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j\xa8P\x19.");
  EXPECT_THAT(open_refusal(file), HasSubstr("before 1.6"));
}

TEST_F(MetaLayout, DamagedFilesAreRefusedOrRead) {
  const std::string object = state_dict(stored);
  const auto write_pickle = [&](const std::string& damaged) { write_archive(file, damaged, stored); };
  EXPECT_GT(count_refusals(folder.path(), object, object.size(), 500, write_pickle), 300);

  // Reversed, so that the damage falls on the archive's directory.
  save(stored);
  std::string bytes = read_file(file);
  std::ranges::reverse(bytes);
  const auto write_zip = [&](const std::string& damaged) {
    write_file(file, std::string(damaged.rbegin(), damaged.rend()));
  };
  EXPECT_GT(count_refusals(folder.path(), bytes, 1100, 300, write_zip), 150);
}

TEST(MetaParams, FeedForwardWidthsMatchTheReleases) {
  EXPECT_EQ(read_params(R"("dim": 4096, "n_layers": 32, "n_heads": 32)").ffn_width, 11008);
  EXPECT_EQ(read_params(R"("dim": 288, "n_layers": 6, "n_heads": 6, "multiple_of": 32)").ffn_width, 768);
  EXPECT_EQ(read_params(R"("dim": 4096, "n_layers": 32, "n_heads": 32, "multiple_of": 1024,
                           "ffn_dim_multiplier": 1.3)")
                .ffn_width,
            14336);
}

TEST(MetaParams, TheRopeFactorIsStatedInferredOrAskedFor) {
  const auto factor = [](const std::string& members) {
    return read_params(R"("use_scaled_rope": true, "n_heads": 32, )" + members).rope_scaling.value().factor;
  };
  EXPECT_EQ(factor(R"("dim": 4096, "n_layers": 32)"), 8);
  EXPECT_EQ(factor(R"("dim": 2048, "n_layers": 16)"), 32);
  EXPECT_EQ(factor(R"("dim": 2048, "n_layers": 16, "rope_scale_factor": 8)"), 8);
  EXPECT_THAT(refusal([&] { factor(R"("dim": 2048, "n_layers": 2)"); }),
              HasSubstr("add \"rope_scale_factor\""));
}

TEST(MetaParams, OtherMathsIsRefusedByName) {
  for (const std::string member :
       {R"("moe": true)", R"("act_fn": "gelu")", R"("partial_rotary_factor": 0.75)", R"("use_qk_norm": true)",
        R"("no_rope_layer_interval": 4)", R"("quantization_args": {"group_size": 32})",
        R"("rope_thetta": 5e5)"}) {
    EXPECT_THAT(refusal([&] { read_params(fmt::format("{}, {}", sizes, member)); }),
                HasSubstr(member.substr(0, member.find(':'))));
  }
}

TEST(PickleReader, ReadsIntegersOfEveryWidth) {
  const std::string bytes =
      "(K\xffM\x00\x80J\xff\xff\xff\xff\x8a\x05\x00\x00\x00\x00\x01\x8a\x01\x80\x8a\x00t."s;
  const Pickle pickle(bytes, "test");
  Shape values;
  for (const Pickled* item : pickle.root().items) values.push_back(item->integer);
  EXPECT_EQ(values, (Shape{255, 32768, -1, 1LL << 32, -128, 0}));
}

TEST(PickleReader, SurvivesDepthAndCyclesAndRefusesExcess) {
  const auto read = [](const std::string& bytes) {
    return refusal([&] { const Pickle pickle(bytes, "test"); });
  };
  EXPECT_EQ(read("N" + std::string(400'000, '\x85') + "."), "(accepted)");
  EXPECT_EQ(read("]q\x01h\x01\x61."), "(accepted)");
  EXPECT_THAT(read(std::string(600'000, 'N')), HasSubstr("more than 500000 instructions"));
  EXPECT_THAT(read("X\xff\xff\xff\xff."), HasSubstr("ends early"));
}

}  // namespace
}  // namespace assay::sample
