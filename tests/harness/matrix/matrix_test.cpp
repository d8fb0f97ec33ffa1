#include "assay/harness/matrix/matrix.h"

#include <algorithm>
#include <sstream>

#include "assay/harness/matrix/expansion.h"
#include "assay/harness/matrix/load.h"
#include "assay/harness/run/forecast.h"
#include "assay/results/metric.h"
#include "harness/isolated.h"

namespace assay::matrix {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::vector<assay::Cell> cells_of(std::initializer_list<Table> tables) {
  std::ostringstream printed;
  print(tables, printed);
  return expand(parse_declarations(printed.str()));
}

std::vector<std::string> names_of(std::initializer_list<Table> tables) {
  std::vector<std::string> names;
  for (const assay::Cell& cell : cells_of(tables)) names.push_back(cell.name);
  return names;
}

TEST(Matrix, CollapsesAxesThatMeanNothing) {
  EXPECT_THAT(
      names_of({Table{}
                    .models({"HuggingFaceTB/SmolLM2-135M-Instruct"})
                    .qmodes({none, int8, q8da4w})
                    .group_sizes({32, per_row})}),
      ElementsAre("SmolLM2-135M-Instruct/xnnpack/none/kv/fp32", "SmolLM2-135M-Instruct/xnnpack/int8/kv/fp32",
                  "SmolLM2-135M-Instruct/xnnpack/8da4w/g32/kv/fp32",
                  "SmolLM2-135M-Instruct/xnnpack/8da4w/row/kv/fp32"));
  EXPECT_THAT(names_of({Table{}.algorithms({search, hqq}).calibration_tokens({0, 256})}),
              ElementsAre("bundled/xnnpack/none/kv/fp32"));
}

TEST(Matrix, NamesEveryAxisThatIsNotAtItsDefault) {
  EXPECT_THAT(
      names_of({Table{}
                    .backends({portable})
                    .qmodes({torchao_fpa(3)})
                    .group_sizes({64})
                    .kv_modes({kv::int8_static})
                    .dtypes({bf16})
                    .embeddings({{4, 32}})
                    .shapes({static_shapes})
                    .algorithms({hqq})
                    .threads({1})
                    .workloads({{.name = "deep", .depth = 512}})}),
      ElementsAre("bundled/portable/torchao:fpa3w/g64/kv8static/bf16/e4,32/static/hqq/cal512/t1/deep"));
}

TEST(Matrix, KeepsACellsIdentityWhenAxesAreAddedOrReordered) {
  const assay::Cell before = cells_of({Table{}.qmodes({q8da4w}).dtypes({bf16})})[0];
  const auto after = cells_of({Table{}
                                   .dtypes({fp32, bf16})
                                   .algorithms({rtn, search})
                                   .threads({0, 1})
                                   .qmodes({int8, q8da4w})
                                   .samples(9)});
  const auto same = std::ranges::find(after, before.settings, &assay::Cell::settings);
  ASSERT_NE(same, after.end());
  EXPECT_EQ(same->name, before.name);
}

TEST(Matrix, LeavesOutExceptionsAndAimsExpectations) {
  const auto cells =
      cells_of({Table{}
                    .kv_modes({kv::off, kv::cache})
                    .dtypes({fp32, bf16})
                    .except([](const Cell& c) { return c.kv == kv::off && c.dtype == bf16; })
                    .expect(export_peak_bytes <= 256_MiB)
                    .expect_where([](const Cell& c) { return c.dtype == bf16; }, top1 >= 0.1)});
  const assay::Expectation peak{"export_peak_bytes", true, 268435456};
  ASSERT_EQ(cells.size(), 3);
  EXPECT_EQ(cells[0].name, "bundled/xnnpack/none/kvoff/fp32");
  EXPECT_THAT(cells[1].expectations, ElementsAre(peak));
  EXPECT_THAT(cells[2].expectations, ElementsAre(peak, assay::Expectation{"top1", false, 0.1}));
}

TEST(Matrix, HoldsACellOfTwoTablesToBoth) {
  const auto cells = cells_of({Table{}.expect(kl <= 1).advisory({kl}).deadline_seconds(5),
                               Table{}.expect(top1 >= 1).memory_cap(1_GiB)});
  ASSERT_EQ(cells.size(), 1);
  EXPECT_EQ(cells[0].expectations.size(), 2);
  EXPECT_EQ(cells[0].limits, (Limits{1 << 30, 5}));
  EXPECT_FALSE(cells[0].is_advisory("kl"));
}

TEST(Matrix, TellsAWorkerOnlyTheRecipeWithRoomForTheWorkload) {
  const auto cells = cells_of({Table{}.threads({2}).workloads({{.prompt = 100, .generate = 20, .depth = 30}}),
                               Table{}.export_only()});
  EXPECT_THAT(cells[0].worker_settings(),
              ElementsAre(Pair("backend", "xnnpack"), Pair("dtype", "fp32"), Pair("kv", "kv"),
                          Pair("max_context", "150"), Pair("qmode", "none"), Pair("threads", "2")));
  EXPECT_FALSE(cells[1].is_scored() || cells[1].is_timed());
  EXPECT_EQ(cells[1].recipe().max_context, 0);
}

TEST(Matrix, TellsApartModelsOfOneShortName) {
  EXPECT_THAT(names_of({Table{}.models({"a/llama", "b/llama", "folder/other/"})}),
              ElementsAre("a/llama/xnnpack/none/kv/fp32", "b/llama/xnnpack/none/kv/fp32",
                          "other/xnnpack/none/kv/fp32"));
}

TEST(Matrix, DescribesCellsWithoutAModel) {
  const auto cells = cells_of({Table{}.worker("sort", {"python3", "my \"worker\".py"}).axis("size", {"10"}),
                               Table{}.command("zip", "gzip ${HOME}/{file} {file}").axis("file", {"it's $x"}),
                               Table{}.google_benchmark("build/bm", {"BM_a/8", "BM_b"})});
  ASSERT_EQ(cells.size(), 4);
  EXPECT_EQ(cells[0].name, "sort/size=10");
  EXPECT_THAT(cells[0].worker, ElementsAre("python3", "my \"worker\".py"));
  EXPECT_THAT(cells[0].worker_settings(), ElementsAre(Pair("size", "10")));
  EXPECT_EQ(cells[1].name, "zip/file=it's $x");
  EXPECT_THAT(cells[1].worker_settings(),
              ElementsAre(Pair("command", R"(gzip ${HOME}/'it'\''s $x' 'it'\''s $x')")));
  EXPECT_EQ(cells[2].name, "BM_a/8");
  EXPECT_EQ(cells[2].wrapper(), "google_benchmark");
  EXPECT_THAT(cells[3].worker_settings(), Contains(Pair("benchmark", "BM_b")));
}

TEST(Matrix, RefusesWhatCannotRun) {
  const auto refused = [](const Table& table) { return refusal([&] { cells_of({table}); }); };
  EXPECT_THAT(refused(Table{}.workloads({{.prompt = 8}, {.prompt = 16}})), HasSubstr("two different cells"));
  EXPECT_THAT(refused(Table{}.workloads({{.prompt = -1}})),
              HasSubstr("prompt '-1' is not a whole number from 0"));
  EXPECT_THAT(refused(Table{}.workloads({{.window = 4, .steps = 4}})), HasSubstr("longer than its steps"));
  EXPECT_THAT(refused(Table{}.qmodes({int8}).calibration_tokens({1})), HasSubstr("at least 32 tokens"));
  EXPECT_THAT(refused(Table{}.samples(0)), HasSubstr("samples cannot be 0"));
  EXPECT_THAT(refused(Table{}.command("c", "true").models({"bundled"})), HasSubstr("has no model"));
  EXPECT_THAT(refusal([] { parse_declarations("hello world\n"); }), HasSubstr("only print()"));
}

TEST(Matrix, KnowsEveryBuiltinMetric) {
  std::vector<std::string_view> names;
  for (const assay::Metric& metric : builtin_metrics()) names.emplace_back(metric.name);
  EXPECT_THAT(names, testing::UnorderedElementsAre(
                         perplexity.name, kl.name, top1.name, prefill_tok_s.name, decode_tok_s.name,
                         speculative_tok_s.name, sustained_tok_s.name, ttft_ms.name, load_ms.name,
                         run_peak_bytes.name, run_anon_bytes.name, device_peak_bytes.name,
                         slowest_shard_ms.name, file_bytes.name, export_ms.name, export_peak_bytes.name));
}

using LoadMatrix = Isolated;

TEST_F(LoadMatrix, BuiltinsExpectAccuracyOfEveryScoredCell) {
  for (const std::string name : {"smoke", "nightly"}) {
    for (const assay::Cell& cell : load_matrix(name).cells) {
      EXPECT_EQ(cell.is_scored(),
                std::ranges::count(cell.expectations, "kl", &assay::Expectation::metric) > 0)
          << cell.name;
    }
  }
}

TEST_F(LoadMatrix, NightlyHasItsCells) {
  const std::vector<assay::Cell> cells = load_matrix("nightly").cells;
  Forecaster forecaster;
  if (!forecaster.forecast(cells[0]).skipped.empty()) GTEST_SKIP() << "this build has no XNNPACK";
  EXPECT_GE(std::ranges::count_if(
                cells, [&](const auto& cell) { return forecaster.forecast(cell).skipped.empty(); }),
            48);
}

TEST_F(LoadMatrix, DropsABuiltinsNumbersOnlyWhereTheyNoLongerApply) {
  const auto first = [](const MatrixOptions& options) { return load_matrix("smoke", options).cells[0]; };
  EXPECT_EQ(first({.model = "bundled"}), first({}));
  EXPECT_THAT(first({.model = "other"}).expectations, testing::IsEmpty());
  EXPECT_EQ(first({.model = "other"}).limits, Limits{});
  const auto on_other_text = first({.text = "mine.txt", .filter = "8da4w"}).expectations;
  EXPECT_FALSE(on_other_text.empty());
  EXPECT_EQ(std::ranges::count(on_other_text, "kl", &assay::Expectation::metric), 0);
}

TEST_F(LoadMatrix, GivesAFolderOneIdentityHoweverItIsTyped) {
  const std::string folder = scratch.write("llama/config.json", "{}").parent_path();
  EXPECT_EQ(load_matrix("smoke", {.model = folder + "/./"}).cells[0].setting("model"), folder);
}

TEST_F(LoadMatrix, NamesAMistake) {
  EXPECT_THAT(refusal([] { load_matrix("smok"); }), HasSubstr("did you mean smoke"));
  EXPECT_THAT(refusal([] { load_matrix("absent.cpp"); }), HasSubstr("absent.cpp: No such file"));
  EXPECT_THAT(refusal([] { load_matrix("smoke", {.filter = "nothing"}); }), HasSubstr("matches no cell"));
  EXPECT_THAT(refusal([] { load_matrix("smoke", {.filter = "("}); }), HasSubstr("not a regular expression"));
}

TEST_F(LoadMatrix, CompilesAUsersFileOnceUntilAHeaderChanges) {
  scratch.write("it's mine/bound.h", "#define BOUND 1\n");
  const std::string file = scratch.write("it's mine/mine.cpp",
                                         "\xEF\xBB\xBF#include <assay/matrix.h>\r\n#include \"bound.h\"\r\n"
                                         "using namespace assay::matrix;\r\n"
                                         "int main() { print({Table{}.expect(kl <= BOUND)}); }\r\n");
  const auto programs = [&] {
    return std::distance(std::filesystem::directory_iterator(scratch / "cache/matrices"), {});
  };
  EXPECT_EQ(load_matrix(file).name, "mine");
  EXPECT_EQ(load_matrix(file, {.model = "other"}).cells[0].expectations.at(0).bound, 1);
  EXPECT_EQ(programs(), 1);

  scratch.write("it's mine/bound.h", "#define BOUND 2\n");
  EXPECT_EQ(load_matrix(file).cells[0].expectations.at(0).bound, 2);
}

TEST_F(LoadMatrix, DoesNotCompileAWrongValue) {
  const std::string file = scratch.write("wrong.cpp",
                                         "#include <assay/matrix.h>\nusing namespace assay::matrix;\n"
                                         "Table misspelt = Table{}.backends({xnpack});\n"
                                         "Table misplaced = Table{}.qmodes({kv::int8});\n"
                                         "Table no_such_group = Table{}.group_sizes({48});\n"
                                         "Table no_such_width = Table{}.qmodes({torchao_fpa(8)});\n"
                                         "int main() {}\n");
  const std::string message = refusal([&] { load_matrix(file); });
  for (const char* line : {"wrong.cpp:3:", "wrong.cpp:4:", "wrong.cpp:5:", "wrong.cpp:6:"}) {
    EXPECT_THAT(message, HasSubstr(line));
  }
}

}  // namespace
}  // namespace assay::matrix
