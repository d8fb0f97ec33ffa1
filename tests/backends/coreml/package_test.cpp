// What can be told of a package without coremltools. The pytest files beside this one evaluate it.
#include "assay/backends/coreml/coreml.h"
#include "assay/backends/coreml/package_folder.h"
#include "assay/runtime/platform/file.h"
#include "tiny_model.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Pair;

/// Every file and folder below, with its contents.
Settings tree_of(const fs::path& folder) {
  Settings tree;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder))
    tree[entry.path().lexically_relative(folder)] = entry.is_regular_file() ? read_file(entry) : "";
  return tree;
}

class CoreMl : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = coreml_backend.unsupported({})) GTEST_SKIP() << *reason;
  }

  static Recipe recipe(Settings settings) {
    settings.insert({{"backend", "coreml"}, {"max_context", "16"}});
    return Recipe::parse(settings);
  }

  static std::string reason(const Settings& settings) {
    return coreml_backend.unsupported(recipe(settings)).value_or("(supported)");
  }

  ExportResult write(const fs::path& path, const Settings& settings = {},
                     const Progress& progress = {}) const {
    return export_program(model_.checkpoint(),
                          {.recipe = recipe(settings), .threads = 1, .progress = progress}, path);
  }

  TinyModel model_;
  Scratch folder_;
  fs::path package_ = folder_ / "model.mlpackage";
};

TEST_F(CoreMl, ExportPicksTheLowestIosAndSaysWhy) {
  for (const auto& [settings, ios, why] : std::vector<std::tuple<Settings, std::string, std::string>>{
           {{}, "15", "the lowest with fp16"},
           {{{"qmode", "int8"}}, "16", "8-bit weights"},
           {{{"embedding", "8,0"}}, "16", "8-bit weights"},
           {{{"embedding", "8,32"}}, "18", "weights in groups"},
           {{{"embedding", "4,0"}}, "18", "4-bit weights"},
           {{{"qmode", "4w"}}, "18", "4-bit weights"},
           {{{"coreml_cache", "state"}}, "18", "a stateful cache"},
           {{{"coreml_cache", "state"}, {"kv", "off"}}, "15", "fp16"},
           {{{"qmode", "int8"}, {"coreml_ios", "17"}}, "17", "iOS 16 would do"}}) {
    EXPECT_THAT(write(package_, settings).notes,
                Contains(AllOf(HasSubstr("needs iOS " + ios), HasSubstr(why))));
    EXPECT_EQ(coreml_metadata(package_).at("coreml_ios"), ios);
  }
}

TEST_F(CoreMl, AnIosTooOldNamesTheFeature) {
  for (auto [settings, lowest, feature] : std::vector<std::tuple<Settings, int, std::string>>{
           {{{"qmode", "int8"}}, 16, "8-bit weights"},
           {{{"qmode", "8a8w"}}, 17, "8-bit activations"},
           {{{"qmode", "8a4w"}}, 18, "4-bit weights"},
           {{{"qmode", "4w"}, {"group_size", "row"}}, 18, "4-bit weights"},
           {{{"coreml_cache", "state"}}, 18, "a stateful cache"}}) {
    for (int ios = 15; ios <= 18; ++ios) {
      settings["coreml_ios"] = std::to_string(ios);
      EXPECT_THAT(reason(settings),
                  HasSubstr(ios < lowest ? feature + ", which came with iOS " + std::to_string(lowest)
                                         : "(supported)"));
    }
  }
  EXPECT_THAT(refusal([&] { write(package_, {{"qmode", "4w"}, {"coreml_ios", "17"}}); }),
              HasSubstr("4-bit weights"));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(CoreMl, OneTensorsPrecisionCounts) {
  Settings settings{{"qmode", "int8"}, {"precision", "down_proj=4"}};
  write(package_, settings);
  EXPECT_EQ(coreml_metadata(package_).at("coreml_ios"), "18");
  settings["coreml_ios"] = "17";
  EXPECT_THAT(refusal([&] { write(package_, settings); }), HasSubstr("down_proj"));
}

TEST_F(CoreMl, WhatItCannotHoldHasAReason) {
  for (const char* qmode : {"8da4w", "8da4nl", "torchao:fpa4w", "torchao:8da8w", "16a8w", "16a4w_block"})
    EXPECT_THAT(reason({{"qmode", qmode}}), HasSubstr("4w, 8a8w and 8a4w")) << qmode;
  EXPECT_THAT(reason({{"embedding", "3,32"}}), HasSubstr("4 or 8 bits"));
  EXPECT_THAT(reason({{"qmode", "4w"}, {"target_bits", "5"}}), HasSubstr("--precision"));
  EXPECT_THAT(reason({{"dtype", "bf16"}}), HasSubstr("bf16"));
  EXPECT_THAT(reason({{"kv", "kv8"}}), HasSubstr("cache is fp16"));
  EXPECT_THAT(reason({{"kv", "hybrid"}}), HasSubstr("one function"));
}

TEST_F(CoreMl, TheRunnerFindsItsSettingsInThePackage) {
  write(package_);
  EXPECT_THAT(coreml_metadata(package_), IsSupersetOf({Pair("coreml_compute_units", "cpu_and_gpu"),
                                                       Pair("max_context", "16"), Pair("dtype", "fp16")}));
  write(package_, {{"coreml_compute_units", "all"}});
  EXPECT_EQ(coreml_metadata(package_).at("coreml_compute_units"), "all");

  const fs::path model = package_ / PackageFolder::model_path;
  fs::resize_file(model, fs::file_size(model) - 1);
  EXPECT_THAT(refusal([&] { coreml_metadata(package_); }), HasSubstr("model.mlmodel: damaged"));
}

TEST_F(CoreMl, ATiedTableIsStoredOnce) {
  ModelConfig config = tiny_config();
  config.tied = true;
  config.vocabulary = 8192;
  const TinyModel model(config);
  for (const char* qmode : {"none", "int8"}) {
    const ExportResult result =
        export_program(model.checkpoint(), {.recipe = recipe({{"qmode", qmode}}), .threads = 1}, package_);
    const Graph& graph = result.manifest.graph;
    EXPECT_LT(result.file_bytes, graph.weight_bytes() + graph.tensors[0].bytes() / 2);
  }
}

TEST_F(CoreMl, ItReplacesAnEarlierPackageHoweverThatIsNamed) {
  write(package_, {{"qmode", "int8"}});
  const Settings expected = tree_of(folder_.path());
  const Scratch elsewhere;
  fs::create_directory_symlink(package_, elsewhere / "link");
  for (const fs::path& name : {package_, package_ / "", elsewhere / "link"}) {
    write(package_);
    folder_.write("model.mlpackage/.DS_Store", "the Finder's");
    write(name, {{"qmode", "int8"}});
    EXPECT_TRUE(tree_of(folder_.path()) == expected) << name;
  }
}

TEST_F(CoreMl, ItReplacesNothingElse) {
  write(package_);
  folder_.write("model.mlpackage/Data/notes.txt", "mine");
  folder_.write("photos/cat.jpg", "mine");
  folder_.write("extension/Manifest.json", "mine");
  folder_.write("file.mlpackage", "mine");
  const Settings before = tree_of(folder_.path());
  for (const auto& [name, cause] : Settings{{"model.mlpackage", "would lose Data/notes.txt"},
                                            {"photos", "would lose cat.jpg"},
                                            {"extension", "would lose Manifest.json"},
                                            {"file.mlpackage", "a file is there"},
                                            {"missing/model.mlpackage", "cannot write"}}) {
    EXPECT_THAT(refusal([&] { write(folder_ / name); }), HasSubstr(cause));
  }
  EXPECT_TRUE(tree_of(folder_.path()) == before);
}

TEST_F(CoreMl, AFileThatArrivesDuringTheExportIsKept) {
  const Progress intrude = [&](std::string_view stage, double) {
    if (stage == "package") folder_.write("model.mlpackage/notes.txt", "mine");
  };
  EXPECT_THAT(refusal([&] { write(package_, {}, intrude); }), HasSubstr("would lose notes.txt"));
  EXPECT_EQ(tree_of(folder_.path()),
            (Settings{{"model.mlpackage", ""}, {"model.mlpackage/notes.txt", "mine"}}));
}

TEST_F(CoreMl, AFailedExportLeavesTheEarlierPackage) {
  write(package_);
  const Settings before = tree_of(folder_.path());
  const Progress fail = [](std::string_view stage, double done) {
    if (stage == "package" && done > 0.5) throw std::runtime_error("the disk is full");
  };
  EXPECT_THROW(write(package_, {{"qmode", "int8"}}, fail), std::runtime_error);
  EXPECT_TRUE(tree_of(folder_.path()) == before);
}

TEST_F(CoreMl, TheSimulationRunsHere) {
  const std::vector<Token> tokens = random_tokens(16);
  Session reference = model_.session();
  const std::vector<float> expected = all_logits(reference, tokens);
  for (const auto& [qmode, tolerance] : {std::pair{"none", 2e-3}, {"int8", 3e-2}}) {
    Session session =
        model_.session({{"backend", "coreml"}, {"coreml_output", "simulation"}, {"qmode", qmode}});
    EXPECT_LT(relative_error(all_logits(session, tokens, 5), expected), tolerance);
  }
}

}  // namespace
}  // namespace assay
