#include "assay/harness/cli/matrix/commands.h"

#include <memory>

#include "assay/harness/slurm/job.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

Command job_command() {
  const auto words = std::make_shared<std::pair<std::string, std::string>>();
  return {.name = "job",
          .summary = "Do one job's work on a Slurm node; --executor slurm starts this",
          .example = "assay run smoke --executor slurm",
          .options = {{"STEP", &words->first, "export, run or compare", true},
                      {"ORDER", &words->second, "The file that the coordinator wrote", true}},
          .run = [words] {
            do_job(words->first, words->second);
            return Exit::success;
          }};
}

}  // namespace

Option device_option(std::vector<std::string>& devices) {
  return {"--device", &devices,
          "Where cells run: local, ssh://HOST, adb://SERIAL, qemu://CPU or a declared name; may be repeated"};
}

Option executor_option(std::string& executor) {
  return {"--executor", &executor, "local, or slurm to submit the work as jobs"};
}

bool names_slurm(const std::string& executor) {
  if (executor != "local" && executor != "slurm")
    throw InputError("--executor is local or slurm, not {}", executor);
  return executor == "slurm";
}

std::vector<Option> with_matrix_options(MatrixOptions& options, const std::vector<Option>& others) {
  std::vector<Option> all{
      {"--model", &options.model, "A folder or Hugging Face name, in place of the matrix's models"},
      {"--filter", &options.filter, "Only the cells whose name this regular expression is found in"},
      {"--text", &options.text, "A file to score, in place of the bundled text"},
      {"--calibration_file", &options.calibration_file,
       "A file to calibrate on, in place of the bundled text"},
      device_option(options.devices)};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

std::vector<Command> matrix_commands() {
  return {list_command(),   run_matrix_command(), show_command(),
          doctor_command(), devices_command(),    job_command()};
}

}  // namespace assay
