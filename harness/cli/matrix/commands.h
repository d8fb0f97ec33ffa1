#pragma once

#include <string>
#include <vector>

#include "assay/harness/cli/command.h"
#include "assay/harness/matrix/load.h"

namespace assay {

constexpr const char* matrix_help = "A built-in matrix, such as smoke or nightly, or a .cpp file";

Command list_command();
Command run_matrix_command();
Command show_command();
Command doctor_command();

/// --model, --filter, --text and --calibration_file, then `others`.
std::vector<Option> with_matrix_options(MatrixOptions& options, const std::vector<Option>& others);

}  // namespace assay
