// Devices without daemons. test_devices.py has real ones.

#include <fmt/core.h>

#include "assay/harness/matrix/load.h"
#include "assay/harness/run/matrix_run.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/platform/file.h"
#include "harness/isolated.h"
#include "harness/verdict/mock_project.h"

namespace assay {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* counting_sample = R"(reply "{\"metrics\": {\"decode_tok_s\": $n}}")";

TEST(DeviceAddresses, CarryOptions) {
  const DeviceSpec board = parse_device("ssh://pi@board:2222?name=pi&limit=2GiB&cores=0,4-5&folder=/a b/$c");
  EXPECT_EQ(board.ssh, "ssh://pi@board:2222");
  EXPECT_EQ(board.name, "pi");
  EXPECT_EQ(board.limit_bytes, 1ULL << 31);
  EXPECT_THAT(board.cores, ElementsAre(0, 4, 5));
  EXPECT_EQ(board.folder, "/a b/$c");
  EXPECT_EQ(parse_device("adb://R5CT?timeout=2s").name, "adb://R5CT");
  EXPECT_EQ(parse_device("qemu://max").architecture, "aarch64");
  EXPECT_EQ(parse_device("ssh://a?launcher=/usr/bin/valgrind").emulator, "valgrind");
  for (const char* bad : {"moon", "ftp://a", "ssh://", "ssh://a?speed=1", "ssh://a?cores=3-1",
                          "ssh://a?limit=0", "ssh://a?name=local"})
    EXPECT_NE(refusal([&] { parse_device(bad); }), "(accepted)") << bad;
}

TEST(DeviceFactsTest, APhoneIsHeldToItsFastCores) {
  std::string probed =
      "architecture aarch64\ncores 0-7\nmemory 8000000 KiB\nos Linux\nos Android 15\nos \nkernel K\n";
  for (int core = 0; core < 8; ++core)
    probed += fmt::format("/sys/devices/system/cpu/cpu{}/cpu_capacity {}\n", core,
                          core < 4   ? 300
                          : core < 7 ? 800
                                     : 1024);
  const DeviceFacts facts = parse_probe(probed);
  EXPECT_EQ(facts.os, "Android 15, K");
  EXPECT_EQ(facts.memory_bytes, 8'192'000'000);
  EXPECT_THAT(fast_cores(facts.topology, 0), ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(fast_cores(facts.topology, 6).size(), 8);
}

class OnDevices : public Isolated {
 protected:
  std::vector<MatrixRun> run(const std::vector<Cell>& cells) {
    Instrument instrument;
    Runner runner(instrument, {.directory = scratch.path()});
    return run_matrix({"mock", cells}, runner, store, {.matrix = "mock", .device = "host"});
  }

  CellRecord measure(const Cell& cell) { return run({cell}).at(0).cells.at(0); }

  static Cell mock_cell(const std::string& on_measure, const std::string& opened = "{}") {
    return {.name = "mock", .settings = {{"worker", "mock"}}, .worker = shell_worker(on_measure, opened)};
  }

  /// Gives a piece of shell that throttles the processor, or stops doing so.
  std::string throttle(int state) const {
    scratch.write("sys/class/thermal/cooling_device0/type", "cpufreq-cpu0\n");
    return fmt::format("echo {} >{}; ", state,
                       scratch.write("sys/class/thermal/cooling_device0/cur_state", "0\n").string());
  }

  Store store{scratch / "assay.db"};
};

TEST_F(OnDevices, DeclaredDevicesAreAnAxisThatTheFlagSelectsOrReplaces) {
  const std::string file = scratch.write("lab.cpp", R"cpp(
#include <assay/matrix.h>
    using namespace assay::matrix;
    int main() {
      const Device pixel = Device::adb("pixel", "R5CT").cores("4-7").limit(1_GiB);
      print({Table{}.devices({Device{}, pixel}).qmodes({none, int8}).except([&](const Cell& cell) {
        return cell.device == pixel && cell.qmode == none;
      })});
    })cpp");
  const Matrix matrix = load_matrix(file);
  ASSERT_EQ(matrix.cells.size(), 3);
  EXPECT_EQ(matrix.cells[2].settings, matrix.cells[1].settings);
  EXPECT_THAT(matrix.cells[2].device.cores, ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(choose_devices(matrix.cells, {"pixel", "pixel"}).size(), 1);
  EXPECT_EQ(choose_devices(matrix.cells, {"ssh://a", "local"}).size(), 4);
  EXPECT_THAT(refusal([&] { choose_devices(matrix.cells, {"pixle"}); }), HasSubstr("no device named pixle"));
}

TEST_F(OnDevices, AThrottledSampleIsMarkedAndTakenAgain) {
  Cell cell =
      mock_cell("if [ $n = 3 ]; then " + throttle(1) + "else " + throttle(0) + "fi; " + counting_sample);
  cell.device.patience_seconds = 0.01;
  const CellRecord record = measure(cell);
  EXPECT_THAT(record.find("decode_tok_s")->samples, ElementsAre(2, 4, 5));
  const std::vector<Climate> climates = diagnosis_of(record).climates;
  ASSERT_EQ(climates.size(), 4);
  EXPECT_TRUE(climates[1].repeated);
  EXPECT_THAT(record.conditions.method, Not(HasSubstr("throttled")));
}

TEST_F(OnDevices, ADeviceThatStaysThrottledGivesTimingsUnlikeItsCoolOnes) {
  Cell cell = mock_cell(throttle(2) + counting_sample);
  cell.device.patience_seconds = 0.01;
  const CellRecord record = measure(cell);
  EXPECT_THAT(record.find("decode_tok_s")->samples, ElementsAre(5, 6, 7));
  EXPECT_THAT(record.conditions.method, HasSubstr("throttled"));
}

TEST(ThermostatTest, WaitsUntilTheProcessorIsWellBelowItsTripPoint) {
  const std::string zone = "/sys/class/thermal/thermal_zone1/";
  const std::string policy = "/sys/devices/system/cpu/cpufreq/policy4/";
  Fields files{{zone + "type", "cpu-1"},
               {zone + "trip_point_0_type", "passive"},
               {zone + "trip_point_0_temp", "80000"},
               {policy + "scaling_cur_freq", "2000000"},
               {policy + "scaling_max_freq", "2400000"},
               {policy + "scaling_governor", "walt"}};
  int celsius = 80;
  const DeviceSpec device;
  Thermostat thermostat(device, [&](const std::vector<std::string>& /*patterns*/) {
    files[zone + "temp"] = std::to_string(1000 * (celsius -= 4));
    return files;
  });
  thermostat.wait_until_cool();
  EXPECT_EQ(celsius, 68);
  const Climate cool = *thermostat.judge_sample();
  EXPECT_EQ(std::tuple(cool.celsius, cool.clock_hz, cool.governor, cool.throttled),
            std::tuple(64, 2e9, "walt", false));
  files[policy + "scaling_max_freq"] = "1200000";
  EXPECT_TRUE(thermostat.judge_sample()->repeated);
}

TEST_F(OnDevices, SustainedDecodeReportsWhereTheRateSettles) {
  Cell cell = mock_cell(R"(reply "{\"metrics\": {\"decode_tok_s\": $((n < 5 ? 100 : 60))}}")");
  cell.settings["sustain"] = "1";
  const CellRecord record = measure(cell);
  EXPECT_EQ(record.find("decode_tok_s")->value, 100);
  EXPECT_EQ(record.find("sustained_tok_s")->value, 60);
}

TEST_F(OnDevices, AWorkersEmulatorIsStoredAndItsSpeedFailsNoExpectation) {
  Cell cell = mock_cell(counting_sample, R"({"emulator": "lavapipe"})");
  cell.expectations = {{"decode_tok_s", false, 1000}};
  const CellRecord record = store.cells(run({cell}).at(0).run.id).at(0);
  EXPECT_EQ(record.conditions.emulator, "lavapipe");
  EXPECT_EQ(record.status, CellStatus::ok);
  EXPECT_THAT(record.message, HasSubstr("(emulated)"));
}

TEST_F(OnDevices, AWorkerRunsBehindItsLauncherOnItsCores) {
  Cell cell = mock_cell(std::string(R"sh(echo "$MARK $(nproc)" >&2; )sh") + counting_sample);
  cell.device = {
      .name = "bench", .launcher = {"env", "MARK=a 'b'"}, .cores = {read_topology().cores.back().id}};
  const CellRecord record = measure(cell);
  EXPECT_THAT(record.log, HasSubstr("a 'b' 1\n"));
  EXPECT_EQ(record.conditions.device, "bench");
  EXPECT_EQ(diagnosis_of(record).cores, cell.device.cores);
}

class LlamaMain : public OnDevices {
 protected:
  CellRecord time_with(const std::string& line) {
    return measure({.name = "cell",
                    .settings = {{"model", "bundled"},
                                 {"backend", "portable"},
                                 {"threads", "1"},
                                 {"prompt", "12"},
                                 {"generate", "4"},
                                 {"llama_main", line}},
                    .samples = 1});
  }
};

TEST_F(LlamaMain, IsTimedByItsObserverLine) {
  const CellRecord record = time_with(shell_word(assay_executable().string()) + " generate");
  ASSERT_EQ(record.status, CellStatus::ok) << record.message << record.log;
  for (const char* metric : {"prefill_tok_s", "decode_tok_s", "run_peak_bytes"})
    EXPECT_GT(record.find(metric)->value, 0) << metric;
}

TEST_F(LlamaMain, AnOlderOneGivesOnlyTimes) {
  const CellRecord record = time_with(
      R"(echo 'It wrote PyTorchObserver {}'; echo 'PyTorchObserver {"prompt_tokens":12,"generated_tokens":4,)"
      R"("model_load_start_ms":1000,"model_load_end_ms":1100,"inference_start_ms":1200,"prompt_eval_end_ms":1500,)"
      R"("first_token_ms":1510,"inference_end_ms":2000}'; true)");
  ASSERT_EQ(record.status, CellStatus::ok) << record.message;
  EXPECT_EQ(record.find("prefill_tok_s")->value, 40);
  EXPECT_EQ(record.find("decode_tok_s")->value, 8);
  EXPECT_EQ(record.find("ttft_ms")->value, 410);
  EXPECT_THAT(time_with("true").message, HasSubstr("no PyTorchObserver line"));
}

/// `ssh` is a script that gives a shell on this machine, except to the host "gone".
class FakeSsh : public OnDevices {
 protected:
  FakeSsh() {
    fs::permissions(
        scratch.write("bin/ssh", "#!/bin/sh\ncase $* in *gone*) exit 255 ;; esac\necho Welcome; exec sh"),
        fs::perms::owner_all);
    setenv("PATH", fmt::format("{}/bin:{}", scratch.path().string(), path_).c_str(), 1);
  }
  ~FakeSsh() override { setenv("PATH", path_.c_str(), 1); }

  DeviceSpec device(const std::string& host) const {
    return parse_device(
        fmt::format("ssh://{}?timeout=120&folder={}", host, (scratch / "its $folder").string()));
  }

 private:
  std::string path_ = std::getenv("PATH");
};

TEST_F(FakeSsh, FoldersAreSentWholeAndAgainOnlyWhenChanged) {
  const fs::path package = scratch.write("m.mlpackage/Data/a 'b'", "one").parent_path().parent_path();
  const std::shared_ptr<Device> board = open_device(device("board"));
  const auto place = [&] {
    const DeviceTurn turn = board->take_turn(MachineLock::For::work);
    return fs::path(board->place(package));
  };
  const fs::path first = place();
  EXPECT_EQ(first.filename(), "m.mlpackage");
  EXPECT_EQ(read_file(first / "Data/a 'b'"), "one");
  write_file(first / "untouched", "");
  EXPECT_TRUE(fs::exists(place() / "untouched"));
  scratch.write("m.mlpackage/Data/a 'b'", "three");
  EXPECT_EQ(read_file(place() / "Data/a 'b'"), "three");
}

TEST_F(FakeSsh, DevicesShareOneExportAndALostOneStopsNoOther) {
  std::vector<Cell> cells;
  for (const char* host : {"gone", "one", "two"}) {
    cells.push_back(
        {.name = "cell",
         .settings = {{"model", "bundled"}, {"backend", "portable"}, {"threads", "1"}, {"prompt", "4"}},
         .device = device(host)});
  }
  cells[2].device.worker = worker_executable();
  const std::vector<MatrixRun> runs = run(cells);
  EXPECT_EQ(std::pair(runs[0].missing, runs[0].run.finished), std::pair(std::size_t{1}, UnixTime{0}));
  EXPECT_THAT(runs[0].faults, ElementsAre(HasSubstr("cannot be reached")));
  EXPECT_EQ(runs[1].cells.at(0).status, CellStatus::ok);
  EXPECT_EQ(runs[2].cells.at(0).status, CellStatus::ok);
  EXPECT_EQ(runs[1].cells[0].find("export_ms")->value, runs[2].cells[0].find("export_ms")->value);
}

class EmulatedGate : public MockProject {};

TEST_F(EmulatedGate, JudgesEverythingButTime) {
  write("worker.sh", must(R"(sed 's/"one_sample"/"emulator":"lavapipe",&/' worker.sh)") + "\n");
  const std::string base = commit();
  commit_state("latency=2000");
  EXPECT_RAN(assay("gate --base " + base), 0, "timings emulated by lavapipe are not judged");
  commit_state("latency=2000 size=2000");
  const Ran larger = assay("gate --base " + base);
  EXPECT_RAN(larger, 1, "code_bytes");
  EXPECT_THAT(larger.output, Not(HasSubstr("latency_ms")));
}

}  // namespace
}  // namespace assay
