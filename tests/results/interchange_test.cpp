#include <nlohmann/json.hpp>

#include "assay/results/interchange/formats.h"
#include "assay/results/interchange/import.h"
#include "results/records.h"
#include "scratch.h"

namespace assay {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;

std::vector<ImportedRun> read(std::string_view text) {
  return read_import(text, {.name = "file", .time = 7});
}

std::string refusal_of(std::string_view text) {
  return refusal([&] { read(text); });
}

TEST(ImportCsv, ReadsColumnsByName) {
  for (const char* text :
       {"time,commit,value\n100,abc,1.5\n", "\n Value ;TIME;Commit;\n\n\"1.5\";100; abc;\n;;;",
        "commit\ttime\tvalue\tnote\nabc\t1970-01-01 00:01:40\t+15e-1\t\"a,\n\"\"b\"\"\"\nabc\t101\t\t"}) {
    const std::vector<ImportedRun> runs = read(text);
    ASSERT_THAT(runs, SizeIs(1)) << text;
    EXPECT_EQ(runs[0].run.started, 100);
    EXPECT_EQ(runs[0].run.commit, "abc");
    EXPECT_EQ(runs[0].cells.at(0).name, "file");
    EXPECT_EQ(runs[0].cells.at(0).find("value")->value, 1.5);
  }
}

TEST(ImportCsv, GroupsRowsIntoRunsAndDeclaresMetrics) {
  const std::vector<ImportedRun> runs = read(
      "time,commit,cell,metric,unit,value\n1,a,x,kl,,0.1\n1,a,x,speed,MB/"
      "s,5\n1,a,y,kl,,0.2\n1,a,x,kl,,0.3\n");
  ASSERT_THAT(runs, SizeIs(2));
  ASSERT_THAT(runs[0].cells, SizeIs(2));
  EXPECT_EQ(runs[0].cells[0].find("kl")->metric, metric_named("kl"));
  EXPECT_EQ(runs[0].cells[0].find("speed")->metric.better, Better::higher);
  EXPECT_EQ(runs[1].cells.at(0).find("kl")->value, 0.3);
}

TEST(ImportCsv, NamesTheRowAndTheCause) {
  EXPECT_THAT(refusal_of("time,commit,value\n1,a,2\n\n2,b,\"1,5\"\n"),
              HasSubstr("row 4: '1,5' is not a number"));
  EXPECT_THAT(refusal_of("time,commit,value\n1,a,1,234\n"), HasSubstr("row 2: it has 4 fields"));
  EXPECT_THAT(refusal_of("time,commit,value\n1,a\n"), HasSubstr("row 2: it has 2 fields"));
  EXPECT_THAT(refusal_of("time,commit,value\n01/02/2027,a,1\n"),
              HasSubstr("row 2: '01/02/2027' is not a time"));
  EXPECT_THAT(refusal_of("time,commit,value\n1,\"a,1\n"), HasSubstr("row 2 has a stray or unclosed quote"));
  EXPECT_THAT(refusal_of("time,value\n1,2\n"), HasSubstr("no 'commit' column"));
  EXPECT_THAT(refusal_of("time,commit,value,Value\n"), HasSubstr("two columns are named 'value'"));
  EXPECT_THAT(refusal_of("time,commit,value\n"), HasSubstr("no results"));
  EXPECT_THAT(refusal_of(std::string(100000, ',')), HasSubstr("more than 16384 fields"));
  EXPECT_THAT(refusal_of(" \n"), HasSubstr("empty"));
}

constexpr const char* google_benchmark = R"({
  "context": {"date": "2027-01-31T05:05:06+01:00", "host_name": "lab"},
  "benchmarks": [
    {"name": "gemv/NaN", "run_name": "gemv/NaN", "real_time": 2, "cpu_time": 1, "time_unit": "us", "bytes_per_second": 9},
    {"name": "gemv/NaN", "run_name": "gemv/NaN", "real_time": 4, "cpu_time": 3, "time_unit": "us", "bytes_per_second": 7},
    {"name": "gemv/NaN_mean", "run_name": "gemv/NaN", "aggregate_name": "mean", "real_time": 99, "time_unit": "us"},
    {"name": "gemv/NaN_cv", "run_name": "gemv/NaN", "aggregate_name": "cv", "real_time": 0.1, "misses": -NaN},
    {"name": "sort_mean", "run_name": "sort", "aggregate_name": "mean", "real_time": 6},
    {"name": "sort_median", "run_name": "sort", "aggregate_name": "median", "real_time": 5},
    {"name": "sort_BigO", "run_name": "sort", "aggregate_name": "BigO", "big_o": "N"},
    {"name": "broken", "error_occurred": true, "error_message": "no \"GPU\"", "real_time": 0}
  ]})";

TEST(ImportJson, ReadsGoogleBenchmark) {
  const auto [run, cells] = read(google_benchmark).at(0);
  EXPECT_EQ(iso_time(run.started), "2027-01-31T04:05:06Z");
  EXPECT_EQ(run.device, "lab");
  ASSERT_THAT(cells, SizeIs(3));
  EXPECT_EQ(cells[0].name, "gemv/NaN");
  EXPECT_THAT(cells[0].find("real_time")->samples, ElementsAre(2000, 4000));
  EXPECT_EQ(cells[0].find("real_time")->value, 3000);
  EXPECT_EQ(cells[0].find("bytes_per_second")->metric.better, Better::higher);
  EXPECT_EQ(cells[1].find("real_time")->value, 5);
  EXPECT_EQ(cells[2].status, CellStatus::crashed);
  EXPECT_EQ(cells[2].message, "no \"GPU\"");
}

TEST(ImportJson, ReadsLlamaBenchAsAnArrayOrAsLines) {
  const json prefill{{"build_commit", "0c1e570"},
                     {"cpu_info", "EPYC"},
                     {"model_filename", "/models/tiny-Q4_0.gguf"},
                     {"n_threads", 2},
                     {"flash_attn", false},
                     {"n_prompt", 512},
                     {"n_gen", 0},
                     {"test_time", "2027-01-31T04:05:06Z"},
                     {"avg_ts", 20},
                     {"samples_ts", {10, 11, 39}}};
  json flash = prefill;
  flash["flash_attn"] = true;
  json decode = prefill;
  decode.update({{"n_prompt", 0}, {"n_gen", 128}, {"n_depth", 64}});
  for (const std::string& text :
       {json{prefill, flash, decode}.dump(), prefill.dump() + '\n' + flash.dump() + '\n' + decode.dump()}) {
    const auto [run, cells] = read(text).at(0);
    EXPECT_EQ(run.commit, "0c1e570");
    EXPECT_EQ(run.device, "EPYC");
    ASSERT_THAT(cells, SizeIs(3));
    EXPECT_EQ(cells[0].name, "llama.cpp/tiny-Q4_0/pp512/t2");
    EXPECT_EQ(cells[0].find("prefill_tok_s")->value, 11);
    EXPECT_EQ(cells[1].name, "llama.cpp/tiny-Q4_0/pp512/t2/flash_attn=true");
    EXPECT_EQ(cells[2].name, "llama.cpp/tiny-Q4_0/tg128@d64/t2");
    EXPECT_EQ(cells[2].find("decode_tok_s")->metric, metric_named("decode_tok_s"));
  }
}

TEST(ImportJson, RefusesWhatItCannotRead) {
  EXPECT_THAT(refusal_of(std::string_view(google_benchmark).substr(0, 200)), HasSubstr("bad JSON"));
  EXPECT_THAT(refusal_of(R"({"benchmarks": [{"name": "a"}]})"), HasSubstr("real_time"));
  EXPECT_THAT(refusal_of(R"({"benchmarks": [{"name": "a", "real_time": 1, "time_unit": "h"}]})"),
              HasSubstr("time_unit 'h'"));
  EXPECT_THAT(refusal_of(R"({"results": []})"), HasSubstr("neither"));
  EXPECT_THAT(refusal_of(std::string(100000, '[')), HasSubstr("nested more than 32"));
  EXPECT_THAT(refusal_of(R"([{"model_filename": "m", "n_prompt": 5e29, "n_gen": 0, "avg_ts": 1}])"),
              HasSubstr("not a count"));
}

TEST(Import, StoresOnlyWhatIsNew) {
  const Scratch scratch;
  Store store(scratch / "assay.db");
  const auto counts = [&](std::string_view text) {
    const ImportCounts counted = store_import(store, read(text));
    return std::pair<int, int>(counted.added, counted.known);
  };
  const std::string csv = "time,commit,value\n0,a,5\n0,a,5\n2,b,nan\n";
  EXPECT_EQ(counts(csv), std::pair(3, 0));
  EXPECT_EQ(counts(csv), std::pair(0, 3));
  EXPECT_EQ(counts(csv + "0,a,5\n3,c,6\n"), std::pair(2, 3));
  EXPECT_THAT(store.runs(), SizeIs(5));
  EXPECT_EQ(counts(google_benchmark), std::pair(5, 0));
  EXPECT_EQ(counts(google_benchmark), std::pair(0, 5));
}

struct Formats : testing::Test {
  RunRecord run = night_run(1);
  std::vector<CellRecord> cells{{.name = "good",
                                 .conditions = {.device = "host"},
                                 .measurements = {{metric_named("kl"), 0.25, {0.2, 0.3}},
                                                  {metric_named("decode_tok_s"), 100, {80, 100, 125}},
                                                  {metric_named("perplexity"), NAN}}},
                                {.name = "big",
                                 .status = CellStatus::out_of_memory,
                                 .stage = "export",
                                 .message = "over 1 GiB",
                                 .conditions = {.device = "host"}}};

  json as(std::string_view format) const { return json::parse(format_run(format, run, cells)); }
};

TEST_F(Formats, TablesShowValuesAndReasons) {
  EXPECT_THAT(format_run("table", run, cells),
              testing::AllOf(HasSubstr("100 tok/s"), HasSubstr("export  over 1 GiB")));
  EXPECT_THAT(format_run("markdown", run, cells), HasSubstr("| big | out_of_memory | export | over 1 GiB |"));
  EXPECT_THAT(refusal([&] { format_run("xml", run, cells); }), HasSubstr("choose from table, json"));
}

TEST_F(Formats, CsvAndGoogleBenchmarkCanBeImportedAgain) {
  const ImportedRun csv = read(format_run("csv", run, cells)).at(0);
  EXPECT_EQ(csv.run.commit, "c1");
  EXPECT_EQ(csv.cells.at(0).find("kl")->value, 0.25);

  const ImportedRun benchmarks = read(format_run("gbench", run, cells)).at(0);
  EXPECT_EQ(benchmarks.cells.at(0).name, "good/decode_tok_s");
  EXPECT_THAT(benchmarks.cells.at(0).find("real_time")->samples, ElementsAre(12.5e6, 10e6, 8e6));
  EXPECT_EQ(benchmarks.cells.at(0).find("kl")->value, 0.25);
  EXPECT_EQ(benchmarks.cells.at(1).message, "out_of_memory: over 1 GiB");
}

TEST_F(Formats, ServicesGetOnlyNumbers) {
  EXPECT_EQ(as("bencher"), json::parse(R"({"good": {"kl": {"value": 0.25},
      "decode_tok_s": {"value": 100, "lower_value": 80, "upper_value": 125}}})"));
  EXPECT_EQ(as("github-action-benchmark"),
            json::parse(R"([{"name": "good kl", "unit": "nats", "value": 0.25}])"));
  EXPECT_EQ(as("github-action-benchmark-bigger"),
            json::parse(R"([{"name": "good decode_tok_s", "unit": "tok/s",
      "value": 100, "range": "± 22.5", "extra": "median of 3"}])"));
}

TEST_F(Formats, PytorchHasARecordForEachMetricAndFailure) {
  const json records = as("pytorch");
  ASSERT_EQ(records.size(), 3);
  EXPECT_EQ(records[1]["metric"]["benchmark_values"], json({80, 100, 125}));
  EXPECT_EQ(records[1]["benchmark"]["extra_info"]["cell"], "good");
  EXPECT_EQ(records[1]["runners"][0]["name"], "host");
  EXPECT_EQ(records[2]["metric"]["name"], "FAILURE_REPORT");
}

TEST_F(Formats, TheSameCellOnTwoDevicesKeepsBothValues) {
  cells[1] = cells[0];
  cells[1].conditions.device = "phone";
  EXPECT_TRUE(as("bencher").contains("good") && as("bencher").contains("phone/good"));
  EXPECT_EQ(as("json")["cells"][1]["device"], "phone");
}

}  // namespace
}  // namespace assay
