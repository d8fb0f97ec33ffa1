#include "assay/harness/worker/wrappers.h"

#include <nlohmann/json.hpp>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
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

/// `argument` is the line's $1.
Usage run_line(const std::string& line, const std::string& argument = "") {
  const Stopwatch stopwatch;
  // A spawned child would start with this process's peak memory as its own; a forked one does not.
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    execl("/bin/sh", "sh", "-c", line.c_str(), "sh", argument.c_str(), nullptr);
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
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot make a temporary file");
  const Usage usage = run_line(
      fmt::format(R"({} --benchmark_filter="$1" --benchmark_out_format=json --benchmark_out=/dev/fd/{})",
                  line, fileno(file.get())),
      exactly(name));
  const int first = std::fgetc(file.get());
  if (first == EOF) throw Unsupported("there is no benchmark named " + name);
  std::ungetc(first, file.get());
  return {{"real_time", nanoseconds_in(nlohmann::json::parse(file.get()), name)},
          {"run_peak_bytes", usage.peak_bytes}};
}

}  // namespace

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
