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
Command devices_command();

Option device_option(std::vector<std::string>& devices);
Option executor_option(std::string& executor);

/// Throws InputError for anything but "local" and "slurm".
bool names_slurm(const std::string& executor);

/// --model, --filter, --text, --calibration_file and --device, then `others`.
std::vector<Option> with_matrix_options(MatrixOptions& options, const std::vector<Option>& others);

}  // namespace assay
