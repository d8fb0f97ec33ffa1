#pragma once

// The matrix language, installed as <assay/matrix.h>. A matrix is a small program that prints its tables:
//
//   #include <assay/matrix.h>
//   using namespace assay::matrix;
//
//   int main() {
//     print({Table{}.qmodes({int8, q8da4w}).group_sizes({32, 64}).expect(kl <= 0.15)});
//   }
//
// It needs the standard library alone, so that `assay run mine.cpp` compiles one file and links nothing.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace assay::matrix {

/// A value on one axis. Each axis has a type of its own, so a value in the wrong place does not compile.
template <class Axis>
struct Value {
  std::string_view name;

  bool operator==(const Value&) const = default;
};

using Backend = Value<struct BackendAxis>;
inline constexpr Backend portable{"portable"}, xnnpack{"xnnpack"}, native{"native"}, vulkan{"vulkan"},
    qnn{"qnn"}, coreml{"coreml"};
/// Outside engines; see docs/peers.md.
inline constexpr Backend executorch{"executorch"}, llama_cpp{"llama.cpp"};

using Qmode = Value<struct QmodeAxis>;
inline constexpr Qmode none{"none"}, int8{"int8"}, q8da4w{"8da4w"}, q8da4nl{"8da4nl"}, q4w{"4w"};
/// With static activations.
inline constexpr Qmode q8a8w{"8a8w"}, q8a4w{"8a4w"}, q16a8w{"16a8w"}, q16a4w{"16a4w"},
    q16a4w_block{"16a4w_block"};

/// torchao:8da<bits>w, for 1 to 8 bits.
consteval Qmode torchao_8da(int bits) {
  constexpr std::string_view names[] = {"torchao:8da1w", "torchao:8da2w", "torchao:8da3w", "torchao:8da4w",
                                        "torchao:8da5w", "torchao:8da6w", "torchao:8da7w", "torchao:8da8w"};
  return {names[bits - 1]};
}

/// torchao:fpa<bits>w, for 1 to 7 bits.
consteval Qmode torchao_fpa(int bits) {
  constexpr std::string_view names[] = {"torchao:fpa1w", "torchao:fpa2w", "torchao:fpa3w", "torchao:fpa4w",
                                        "torchao:fpa5w", "torchao:fpa6w", "torchao:fpa7w"};
  return {names[bits - 1]};
}

using KvMode = Value<struct KvAxis>;
namespace kv {
inline constexpr KvMode off{"off"}, cache{"kv"}, int8{"kv8"}, int8_static{"kv8static"};
/// For an NPU: one graph of the whole padded sequence, or a graph for prompts beside the one for steps.
inline constexpr KvMode prefill{"prefill"}, hybrid{"hybrid"};
}  // namespace kv

using DType = Value<struct DTypeAxis>;
inline constexpr DType fp32{"fp32"}, fp16{"fp16"}, bf16{"bf16"};

using Shapes = Value<struct ShapesAxis>;
inline constexpr Shapes dynamic_shapes{"dynamic"}, static_shapes{"static"};

using Algorithm = Value<struct AlgorithmAxis>;
inline constexpr Algorithm search{"search"}, hqq{"hqq"}, rtn{"rtn"}, gptq{"gptq"};
/// As in export: gptq when a cell has calibration tokens or static activations, else search.
inline constexpr Algorithm default_algorithm{""};

using Observer = Value<struct ObserverAxis>;
inline constexpr Observer min_max{"minmax"}, percentile{"percentile"}, mse{"mse"};

/// Who writes the .pte of an `executorch` cell.
using Exporter = Value<struct ExporterAxis>;
inline constexpr Exporter export_llama{"export_llama"}, assay_export{"assay"};

using Soc = Value<struct SocAxis>;
inline constexpr Soc sm8550{"SM8550"}, sm8650{"SM8650"}, sm8750{"SM8750"}, sm8850{"SM8850"};

using HtpMode = Value<struct HtpAxis>;
namespace htp {
inline constexpr HtpMode burst{"burst"}, sustained{"sustained_high_performance"}, high{"high_performance"},
    balanced{"balanced"}, power_saver{"power_saver"};
}

/// The fewest shards that each fit the NPU's polling window.
inline constexpr int auto_shards = 0;

using Ios = Value<struct IosAxis>;
inline constexpr Ios lowest_ios{"auto"}, ios15{"15"}, ios16{"16"}, ios17{"17"}, ios18{"18"};

using ComputeUnits = Value<struct ComputeUnitsAxis>;
inline constexpr ComputeUnits cpu_only{"cpu_only"}, cpu_and_gpu{"cpu_and_gpu"}, cpu_and_ne{"cpu_and_ne"},
    all_units{"all"};

/// How decoding guesses ahead. Its rate is the metric speculative_tok_s, beside the plain decode_tok_s.
using Speculation = Value<struct SpeculationAxis>;
inline constexpr Speculation no_speculation{"none"}, prompt_lookup{"lookup"};

/// Guesses with an exported program that has the model's vocabulary.
consteval Speculation draft_program(std::string_view path) { return {path}; }

inline constexpr int per_row = 0;

struct GroupSize {
  consteval GroupSize(int weights) : size(weights) {
    if (size != per_row && size != 32 && size != 64 && size != 128 && size != 256) {
      throw "a group size is 32, 64, 128, 256 or per_row";
    }
  }

  int size;
};

/// How the embedding table is quantized, such as {4, 32}.
struct Embedding {
  constexpr Embedding() = default;
  consteval Embedding(int width, GroupSize group_size) : bits(width), group(group_size.size) {
    if (bits < 2 || bits > 8) throw "an embedding has 2 to 8 bits";
  }

  int bits = 0;
  int group = 0;
};

/// Leaves the embedding table to the qmode, as export does without --embedding-quantize.
inline constexpr Embedding default_embedding;

/// What a model is measured on, in tokens.
struct Workload {
  std::string name;   ///< Ends the cell's name. Needed only to tell two workloads apart.
  int prompt = 64;    ///< Timed as prefill. 0 times nothing.
  int generate = 16;  ///< Timed as decode.
  int depth = 0;      ///< In the cache before the prompt.
  int windows = 4;    ///< Passages scored. 0 scores nothing.
  int window = 128;   ///< The length of each.
  int steps = 4;      ///< Of those, how many go through decode steps.
  int sustain = 0;    ///< Seconds of decoding without rest, for sustained_tok_s.
};

/// Where cells run; by default, this machine. Each method returns a changed copy; docs/devices.md explains
/// them.
struct [[nodiscard]] Device {
  std::string name = "local";
  std::vector<std::pair<std::string, std::string>> options;

  /// `destination` is as ssh takes it, and the rest is left to your OpenSSH configuration.
  static Device ssh(const std::string& name, const std::string& destination) {
    return local(name).with("ssh", destination);
  }
  static Device adb(const std::string& name, const std::string& serial) {
    return local(name).with("adb", serial);
  }
  /// This machine under another name, as for a launcher.
  static Device local(const std::string& name) { return {name, {{"name", name}}}; }

  /// Words before each worker's command, such as {"qemu-aarch64", "-cpu", "max"}.
  Device launcher(std::initializer_list<std::string> words) const {
    Device device = *this;
    for (const std::string& word : words) device.options.emplace_back("launcher", word);
    return device;
  }

  Device architecture(const std::string& value) const { return with("architecture", value); }
  Device emulator(const std::string& value) const { return with("emulator", value); }
  Device folder(const std::string& path) const { return with("folder", path); }
  Device limit(std::uint64_t bytes) const { return with("limit", std::to_string(bytes)); }
  Device worker(const std::string& path) const { return with("worker", path); }
  Device python(const std::string& path) const { return with("python", path); }
  Device cores(const std::string& list) const { return with("cores", list); }
  Device cool_to(double celsius) const { return with("cool_to", std::to_string(celsius)); }
  Device timeout(double seconds) const { return with("timeout", std::to_string(seconds)); }
  Device patience(double seconds) const { return with("patience", std::to_string(seconds)); }
  Device node(const std::string& value) const { return with("node", value); }

  Device with(const std::string& option, const std::string& value) const {
    Device device = *this;
    device.options.emplace_back(option, value);
    return device;
  }

  bool operator==(const Device&) const = default;
};

/// One combination of a table's axes, as `except` and `expect_where` see it. These are the defaults.
struct Cell {
  std::string model;  ///< Empty means "bundled" for Assay's own worker, and no model for any other.
  Backend backend = xnnpack;
  Qmode qmode = none;
  int group_size = 32;
  KvMode kv = kv::cache;
  DType dtype = fp32;
  Embedding embedding;
  Shapes shapes = dynamic_shapes;
  Algorithm algorithm = default_algorithm;
  Speculation speculation = no_speculation;
  int calibration_tokens = 0;
  int threads = 0;
  Workload workload;
  Device device;
  std::map<std::string, std::string> settings;  ///< The table's own axes.
};

struct Expectation {
  std::string_view metric;
  bool at_most;
  double bound;
};

/// A metric by name. Write Metric{"name"} for one that your own worker reports.
struct Metric {
  std::string_view name;

  Expectation operator<=(double bound) const { return {name, true, bound}; }
  Expectation operator>=(double bound) const { return {name, false, bound}; }
};

inline constexpr Metric perplexity{"perplexity"}, kl{"kl"}, top1{"top1"}, prefill_tok_s{"prefill_tok_s"},
    decode_tok_s{"decode_tok_s"}, speculative_tok_s{"speculative_tok_s"}, sustained_tok_s{"sustained_tok_s"},
    ttft_ms{"ttft_ms"}, load_ms{"load_ms"}, run_peak_bytes{"run_peak_bytes"},
    run_anon_bytes{"run_anon_bytes"}, device_peak_bytes{"device_peak_bytes"},
    slowest_shard_ms{"slowest_shard_ms"}, file_bytes{"file_bytes"}, export_ms{"export_ms"},
    export_peak_bytes{"export_peak_bytes"};

constexpr std::uint64_t operator""_KiB(unsigned long long count) { return count << 10; }
constexpr std::uint64_t operator""_MiB(unsigned long long count) { return count << 20; }
constexpr std::uint64_t operator""_GiB(unsigned long long count) { return count << 30; }

/// Every combination of some axes, and what is expected of them. Each method returns a changed copy, so one
/// table can be the start of several. Giving an axis again replaces its values.
class [[nodiscard]] Table {
 public:
  template <class T>
  using List = std::initializer_list<T>;
  using Predicate = std::function<bool(const Cell&)>;

  /// Folders, Hugging Face names, "bundled" or "random:SHAPE".
  Table models(const std::vector<std::string>& values) const { return vary("model", &Cell::model, values); }
  Table backends(List<Backend> values) const { return vary("backend", &Cell::backend, values); }
  Table qmodes(List<Qmode> values) const { return vary("qmode", &Cell::qmode, values); }
  Table kv_modes(List<KvMode> values) const { return vary("kv", &Cell::kv, values); }
  Table dtypes(List<DType> values) const { return vary("dtype", &Cell::dtype, values); }
  Table embeddings(List<Embedding> values) const { return vary("embedding", &Cell::embedding, values); }
  Table shapes(List<Shapes> values) const { return vary("shapes", &Cell::shapes, values); }
  Table algorithms(List<Algorithm> values) const { return vary("algorithm", &Cell::algorithm, values); }
  Table speculations(List<Speculation> values) const {
    return vary("speculation", &Cell::speculation, values);
  }
  /// 0 is one thread for each fast core.
  Table threads(List<int> values) const { return vary("threads", &Cell::threads, values); }
  Table workloads(List<Workload> values) const { return vary("workload", &Cell::workload, values); }
  Table devices(const std::vector<Device>& values) const { return vary("device", &Cell::device, values); }

  Table group_sizes(List<GroupSize> values) const {
    std::vector<int> sizes;
    for (const GroupSize value : values) sizes.push_back(value.size);
    return vary("group_size", &Cell::group_size, sizes);
  }

  Table observers(List<Observer> values) const { return named_axis("observer", values); }
  Table exporters(List<Exporter> values) const { return named_axis("exporter", values); }
  Table socs(List<Soc> values) const { return named_axis("soc_model", values); }
  Table htp_modes(List<HtpMode> values) const { return named_axis("htp_performance_mode", values); }
  Table ios_targets(List<Ios> values) const { return named_axis("coreml_ios", values); }
  Table compute_units(List<ComputeUnits> values) const { return named_axis("coreml_compute_units", values); }

  Table shards(List<int> values) const {
    std::vector<std::string> names;
    for (const int count : values) names.push_back(count == auto_shards ? "auto" : std::to_string(count));
    return axis("num_sharding", names);
  }

  /// Bits per weight, spent where they help most.
  Table target_bits(List<double> values) const {
    std::vector<std::string> names;
    for (const double bits : values) names.push_back((std::ostringstream() << bits).str());
    return axis("target_bits", names);
  }

  /// Each as export's --precision takes it.
  Table precisions(const std::vector<std::string>& values) const { return axis("precision", values); }

  /// 0 calibrates only where the recipe needs it.
  Table calibration_tokens(List<int> values) const {
    return vary("calibration_tokens", &Cell::calibration_tokens, values);
  }

  /// An axis of your own, which a worker gets as a setting and a command as {name}.
  Table axis(const std::string& name, const std::vector<std::string>& values) const {
    Choices choices;
    for (const auto& value : values) choices.emplace_back([=](Cell& cell) { cell.settings[name] = value; });
    return with_axis("settings." + name, choices);
  }

  Table export_only() const { return workloads({{.name = "export", .prompt = 0, .windows = 0}}); }
  Table text(const std::string& file) const { return axis("text", {file}); }
  Table calibration_file(const std::string& file) const { return axis("calibration_file", {file}); }

  /// Measures with a program that speaks the worker protocol. `name` starts the cells' names.
  Table worker(const std::string& name, List<std::string> command) const {
    Table table = axis("worker", {name});
    std::erase_if(table.lines_, [](const Line& line) { return line.keyword == "worker"; });
    for (const std::string& word : command) table = table.with_line("worker", word);
    return table;
  }

  /// Times a shell command, and takes its exit status and peak memory.
  Table command(const std::string& name, const std::string& line) const {
    return axis("command", {line}).with_line("name", name);
  }

  /// One cell for each of the named benchmarks of the Google Benchmark binary that the shell line starts.
  Table google_benchmark(const std::string& line, const std::vector<std::string>& benchmarks) const {
    return axis("google_benchmark", {line}).axis("benchmark", benchmarks);
  }

  /// Times each program with your own llama_main, which the shell line starts on the cell's device.
  Table llama_main(const std::string& line) const { return axis("llama_main", {line}); }

  /// What a worker or command needs in its folder on a remote device, by relative paths.
  Table files(List<std::string> paths) const {
    Table table = *this;
    for (const std::string& path : paths) table = table.with_line("file", path);
    return table;
  }

  Table except(const Predicate& unwanted) const {
    Table table = *this;
    table.exceptions_.push_back(unwanted);
    return table;
  }

  template <class... Expectations>
  Table expect(const Expectations&... expectations) const {
    return expect_where([](const Cell&) { return true; }, expectations...);
  }

  template <class... Expectations>
  Table expect_where(const Predicate& applies, const Expectations&... expectations) const {
    Table table = *this;
    (table.add_expectation(applies, expectations), ...);
    return table;
  }

  /// These are reported, but fail neither a run nor a gate.
  Table advisory(List<Metric> metrics) const {
    Table table = *this;
    for (const Metric metric : metrics) table = table.with_line("advisory", std::string(metric.name));
    return table;
  }

  /// For each of a cell's processes. Mapped files do not count.
  Table memory_cap(std::uint64_t bytes) const { return with_line("memory_cap", std::to_string(bytes)); }
  /// For each step of a cell: an export, a scoring, one timing sample.
  Table deadline_seconds(double seconds) const { return with_line("deadline", std::to_string(seconds)); }
  /// Timing samples in a plain run. A gate takes as many as its verdict needs.
  Table samples(int count) const { return with_line("samples", std::to_string(count)); }

  /// Writes each cell as lines of a keyword and two quoted strings.
  void write(std::ostream& out) const { write_product(out, Cell{}, 0); }

 private:
  using Choices = std::vector<std::function<void(Cell&)>>;

  struct Line {
    std::string keyword;
    std::string key;
    std::string value;
    Predicate applies;
  };

  template <class T, class Values>
  Table vary(const std::string& name, T Cell::* member, const Values& values) const {
    Choices choices;
    for (const T& value : values) choices.emplace_back([=](Cell& cell) { cell.*member = value; });
    return with_axis(name, choices);
  }

  template <class Axis>
  Table named_axis(const std::string& name, List<Value<Axis>> values) const {
    std::vector<std::string> names;
    for (const Value<Axis> value : values) names.emplace_back(value.name);
    return axis(name, names);
  }

  Table with_axis(const std::string& name, const Choices& choices) const {
    Table table = *this;
    std::erase_if(table.axes_, [&](const auto& axis) { return axis.first == name; });
    table.axes_.emplace_back(name, choices);
    return table;
  }

  Table with_line(const std::string& keyword, const std::string& value) const {
    Table table = *this;
    table.lines_.push_back({keyword, "", value, nullptr});
    return table;
  }

  void add_expectation(const Predicate& applies, const Expectation& expectation) {
    std::ostringstream bound;
    bound << std::setprecision(17) << expectation.bound;
    lines_.push_back({expectation.at_most ? "at_most" : "at_least", std::string(expectation.metric),
                      bound.str(), applies});
  }

  void write_product(std::ostream& out, const Cell& cell, std::size_t axis) const {
    if (axis == axes_.size()) return write_cell(out, cell);
    for (const auto& choose : axes_[axis].second) {
      Cell chosen = cell;
      choose(chosen);
      write_product(out, chosen, axis + 1);
    }
  }

  void write_cell(std::ostream& out, const Cell& cell) const {
    for (const Predicate& unwanted : exceptions_) {
      if (unwanted(cell)) return;
    }
    const auto put = [&](std::string_view keyword, std::string_view key, std::string_view value) {
      out << keyword << ' ' << std::quoted(key) << ' ' << std::quoted(value) << '\n';
    };
    put("cell", "", "");
    for (const auto& [key, value] : model_settings(cell)) put("model", key, value);
    for (const auto& [key, value] : cell.settings) put("axis", key, value);
    for (const auto& [option, value] : cell.device.options) put("device", option, value);
    if (!cell.workload.name.empty()) put("name", "", cell.workload.name);
    for (const Line& line : lines_) {
      if (!line.applies || line.applies(cell)) put(line.keyword, line.key, line.value);
    }
  }

  static Algorithm algorithm_of(const Cell& cell) {
    if (cell.algorithm != default_algorithm) return cell.algorithm;
    const bool is_ours = cell.backend != llama_cpp && !cell.settings.contains("worker") &&
                         (cell.backend != executorch || (cell.settings.contains("exporter") &&
                                                         cell.settings.at("exporter") == assay_export.name));
    const bool is_static = cell.qmode.name.starts_with("8a") || cell.qmode.name.starts_with("16a");
    return is_ours && (cell.calibration_tokens > 0 || is_static || cell.settings.contains("target_bits"))
               ? gptq
               : search;
  }

  static std::map<std::string, std::string> model_settings(const Cell& cell) {
    using std::string, std::to_string;
    const auto [bits, group] = cell.embedding;
    return {{"model", cell.model},
            {"backend", string(cell.backend.name)},
            {"qmode", string(cell.qmode.name)},
            {"group_size", cell.group_size == per_row ? "row" : to_string(cell.group_size)},
            {"kv", string(cell.kv.name)},
            {"dtype", string(cell.dtype.name)},
            {"embedding", bits == 0 ? "none" : to_string(bits) + "," + to_string(group)},
            {"shapes", string(cell.shapes.name)},
            {"algorithm", string(algorithm_of(cell).name)},
            {"speculation", string(cell.speculation.name)},
            {"calibration_tokens", to_string(cell.calibration_tokens)},
            {"threads", to_string(cell.threads)},
            {"prompt", to_string(cell.workload.prompt)},
            {"generate", to_string(cell.workload.generate)},
            {"depth", to_string(cell.workload.depth)},
            {"windows", to_string(cell.workload.windows)},
            {"window", to_string(cell.workload.window)},
            {"steps", to_string(cell.workload.steps)},
            {"sustain", to_string(cell.workload.sustain)}};
  }

  std::vector<std::pair<std::string, Choices>> axes_;
  std::vector<Predicate> exceptions_;
  std::vector<Line> lines_;
};

/// Hands the matrix to Assay. A cell that is in several tables runs once, with all their expectations.
inline void print(std::initializer_list<Table> tables, std::ostream& out = std::cout) {
  for (const Table& table : tables) table.write(out);
}

}  // namespace assay::matrix
