#include "assay/harness/cli/verdict/commands.h"

#include <charconv>
#include <cmath>

#include "assay/harness/cli/matrix/commands.h"
#include "assay/runtime/error.h"

namespace assay {

std::vector<Option> LabFlags::options(const std::string& time_flag, std::vector<Option> own) {
  own.insert(own.begin(),
             {"MATRIX", &project.matrix,
              "A built-in matrix or a .cpp file; or give --command, --google-benchmark or --worker"});
  const std::vector<Option> shared = with_matrix_options(
      project.matrix_options,
      {{time_flag, &time, "Stop after this long, builds included, such as 90s or 1h30m"},
       {"--floor", &floor, "The smallest change that counts, such as 5%, in place of each metric's own"},
       {"--repo", &project.repo, "A folder in the git checkout"},
       {"--build", &project.build, "A shell line that builds a commit, run at its root"},
       {"--worker", &project.worker, "The worker that the build makes, from the repository's root"},
       {"--keep", &project.keep,
        "All the built files that the worker needs; each commit is then built only once"},
       {"--command", &project.commands, "A shell line to time; may be repeated"},
       {"--google-benchmark", &project.google_benchmark,
        "A Google Benchmark binary that the build makes, with any flags"},
       executor_option(executor),
       {"--db", &database, "The results database"},
       {"--json", &json, "Print JSON"}});
  own.insert(own.end(), shared.begin(), shared.end());
  return own;
}

ProjectOptions LabFlags::project_options() const {
  ProjectOptions options = project;
  options.slurm = names_slurm(executor);
  return options;
}

Question LabFlags::question() const {
  return {.floor = floor.empty() ? 0 : parse_percent("--floor", floor), .deadline = Deadline::parse(time)};
}

double parse_percent(const std::string& flag, const std::string& text) {
  const char* end = text.data() + text.size() - (text.ends_with('%') ? 1 : 0);
  double percent = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, percent);
  if (error != std::errc() || stop != end || !std::isfinite(percent) || percent <= 0) {
    throw InputError("{} {} is not a percentage above 0, such as 5%", flag, text);
  }
  if (percent < 1 && !text.ends_with('%')) {
    throw InputError("{} {} could mean {}% or {:g}%; write the % sign", flag, text, text, 100 * percent);
  }
  return percent / 100;
}

Exit exit_for(Verdict verdict) {
  if (verdict == Verdict::worse) return Exit::regression;
  return verdict == Verdict::inconclusive ? Exit::inconclusive : Exit::success;
}

std::vector<Command> verdict_commands() {
  return {gate_command(),    accept_command(), bisect_command(),
          nightly_command(), alerts_command(), baseline_command()};
}

}  // namespace assay
