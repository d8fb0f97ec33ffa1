#include "assay/harness/worker/wrappers.h"

#include <nlohmann/json.hpp>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "assay/runtime/error.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace {

class Sampler : public Stage {
 public:
  explicit Sampler(std::function<Numbers()> sample) : sample_(std::move(sample)) {}

  Reply measure(const Request& request) override {
    if (request.what != "sample") throw unknown_measure(request);
    return {.metrics = sample_()};
  }

 private:
  std::function<Numbers()> sample_;
};

const std::string& setting(const Request& request, const std::string& key) {
  const auto found = request.settings.find(key);
  if (found == request.settings.end()) throw InputError("the setting \"{}\" is missing", key);
  return found->second;
}

struct Usage {
  double seconds = 0;
  double peak_bytes = 0;  ///< Of its largest process.
};

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// One without a name, which children inherit. tmpfile() would insist on /tmp, which Android lacks.
File temporary_file() {
  std::string name = std::filesystem::temp_directory_path() / "assay-XXXXXX";
  File file(fdopen(mkstemp(name.data()), "r+"), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot make a temporary file");
  unlink(name.c_str());
  return file;
}

/// `arguments` are the line's $1 and so on. Its standard output goes to the log, unless it is given `output`.
Usage run_line(const std::string& line, const std::vector<std::string>& arguments = {},
               int output = STDOUT_FILENO) {
  std::vector<const char*> words{"sh", "-c", line.c_str(), "sh"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  const Stopwatch stopwatch;
  // A spawned child would start with this process's peak memory as its own; a forked one does not.
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    dup2(output, STDOUT_FILENO);
    for (const char* shell : {"/bin/sh", "/system/bin/sh"})
      execv(shell, const_cast<char* const*>(words.data()));
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  while (wait4(child, &status, 0, &usage) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) std::raise(WTERMSIG(status));
  if (status != 0) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
  return {stopwatch.seconds(), 1024.0 * static_cast<double>(usage.ru_maxrss)};
}

/// The library matches POSIX extended expressions.
std::string exactly(const std::string& name) {
  std::string pattern = "^";
  for (const char character : name) {
    if (std::string_view(R"(.[\()*+?{|^$)").find(character) != std::string_view::npos) pattern += '\\';
    pattern += character;
  }
  return pattern + "$";
}

/// The mean over the repetitions in a Google Benchmark report, or its own mean if it has only aggregates.
double nanoseconds_in(const nlohmann::json& report, const std::string& name) {
  static const Numbers units = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}};
  double total = 0;
  int count = 0;
  for (const nlohmann::json& row : report.at("benchmarks")) {
    if (row.value("error_occurred", false)) throw std::runtime_error(row.value("error_message", "it failed"));
    if (row.value("skipped", false)) throw Unsupported(row.value("skip_message", "it skipped itself"));
    if (row.value("aggregate_name", "mean") != "mean") continue;
    total += row.at("real_time").get<double>() * units.at(row.at("time_unit"));
    ++count;
  }
  if (count == 0) throw Unsupported("there is no benchmark named " + name);
  return total / count;
}

Numbers run_benchmark(const std::string& line, const std::string& name) {
  // The report has a file of its own, since a benchmark may print anything.
  const File file = temporary_file();
  const Usage usage = run_line(
      fmt::format(R"({} --benchmark_filter="$1" --benchmark_out_format=json --benchmark_out=/dev/fd/{})",
                  line, fileno(file.get())),
      {exactly(name)});
  const int first = std::fgetc(file.get());
  if (first == EOF) throw Unsupported("there is no benchmark named " + name);
  std::ungetc(first, file.get());
  return {{"real_time", nanoseconds_in(nlohmann::json::parse(file.get()), name)},
          {"run_peak_bytes", usage.peak_bytes}};
}

/// From the last line that has the label, since the prompt and the answer come before it and may hold
/// anything.
nlohmann::json observer_statistics(std::FILE* output) {
  constexpr std::string_view label = "PyTorchObserver ";
  std::string text;
  std::fseek(output, 0, SEEK_SET);
  for (int character = 0; (character = std::fgetc(output)) != EOF;) text += static_cast<char>(character);
  const std::size_t found = text.rfind(label);
  if (found == std::string::npos) throw std::runtime_error("llama_main printed no PyTorchObserver line");
  const std::size_t start = found + label.size();
  return nlohmann::json::parse(text.substr(start, text.find('\n', start) - start));
}

/// Older runners give no rates, and their clock counts whole milliseconds, so a phase may take no time at
/// all.
Numbers observer_metrics(const nlohmann::json& statistics) {
  const auto ms = [&](const char* from, const char* to) {
    return statistics.at(to).get<double>() - statistics.at(from).get<double>();
  };
  const double load = ms("model_load_start_ms", "model_load_end_ms");
  Numbers metrics{{"load_ms", load}, {"ttft_ms", load + ms("inference_start_ms", "first_token_ms")}};
  const auto add_rate = [&](const char* metric, const char* given, const char* count, double span) {
    const double rate =
        statistics.value(given, span > 0 ? 1000 * statistics.at(count).get<double>() / span : 0.0);
    if (rate > 0) metrics[metric] = rate;
  };
  add_rate("prefill_tok_s", "prefill_token_per_sec", "prompt_tokens",
           ms("inference_start_ms", "prompt_eval_end_ms"));
  add_rate("decode_tok_s", "decode_token_per_sec", "generated_tokens",
           ms("prompt_eval_end_ms", "inference_end_ms"));
  return metrics;
}

std::vector<std::string> llama_main_flags(const Request& request) {
  // The token that prefill gives counts as new, but not as decoded.
  std::vector<std::string> flags{"--model_path=" + request.files.at("program"),
                                 "--prompt=" + setting(request, "prompt"), "--temperature=0", "--ignore_eos",
                                 fmt::format("--max_new_tokens={}", request.generate + 1)};
  if (request.files.contains("tokenizer"))
    flags.push_back("--tokenizer_path=" + request.files.at("tokenizer"));
  if (request.settings.contains("threads")) flags.push_back("--cpu_threads=" + setting(request, "threads"));
  return flags;
}

}  // namespace

std::unique_ptr<Stage> open_llama_main(const Request& request, Reply& reply) {
  if (request.depth > 0) throw Unsupported("llama_main cannot fill the cache before its prompt");
  if (setting(request, "prompt").empty())
    throw Unsupported("llama_main takes text, and the model has no tokenizer");
  reply = {.one_sample = true, .settings = {{"llama_main", setting(request, "llama_main")}}};
  if (request.settings.contains("threads")) reply.settings["threads"] = setting(request, "threads");
  return std::make_unique<Sampler>(
      [line = setting(request, "llama_main"), flags = llama_main_flags(request)] {
        const File output = temporary_file();
        const Usage usage = run_line(line + R"( "$@")", flags, fileno(output.get()));
        Numbers metrics = observer_metrics(observer_statistics(output.get()));
        metrics["run_peak_bytes"] = usage.peak_bytes;
        return metrics;
      });
}

std::unique_ptr<Stage> open_command(const Request& request, Reply& reply) {
  reply = {.declare = {{.name = "wall_ms", .unit = "ms"}}, .one_sample = true, .settings = request.settings};
  return std::make_unique<Sampler>([line = setting(request, "command")] {
    const Usage usage = run_line(line);
    return Numbers{{"wall_ms", 1000 * usage.seconds}, {"run_peak_bytes", usage.peak_bytes}};
  });
}

std::unique_ptr<Stage> open_google_benchmark(const Request& request, Reply& reply) {
  reply = {
      .declare = {{.name = "real_time", .unit = "ns"}}, .one_sample = true, .settings = request.settings};
  // Many short launches beat a few of the library's half a second. A flag in the user's line overrides this.
  setenv("BENCHMARK_MIN_TIME", "0.02", 0);
  return std::make_unique<Sampler>(
      [line = setting(request, "google_benchmark"), name = setting(request, "benchmark")] {
        return run_benchmark(line, name);
      });
}

}  // namespace assay
