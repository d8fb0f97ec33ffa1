#include "assay/harness/cli/matrix/commands.h"

namespace assay {

std::vector<Option> with_matrix_options(MatrixOptions& options, const std::vector<Option>& others) {
  std::vector<Option> all{
      {"--model", &options.model, "A folder or Hugging Face name, in place of the matrix's models"},
      {"--filter", &options.filter, "Only the cells whose name this regular expression is found in"},
      {"--text", &options.text, "A file to score, in place of the bundled text"},
      {"--calibration_file", &options.calibration_file,
       "A file to calibrate on, in place of the bundled text"}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

std::vector<Command> matrix_commands() {
  return {list_command(), run_matrix_command(), show_command(), doctor_command()};
}

}  // namespace assay
