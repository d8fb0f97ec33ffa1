#pragma once

#include <span>
#include <string>
#include <vector>

#include "assay/harness/cli/command.h"

namespace assay {

/// Commands that `assay --help` lists under one heading.
struct CommandGroup {
  std::string heading;
  std::vector<Command> commands;
};

/// Runs the command that `arguments` name; they do not include the program. Whatever goes wrong, a failed
/// write to standard output included, becomes one line on standard error and the exit status.
Exit run_command_line(std::span<const CommandGroup> groups, std::span<const std::string> arguments);

}  // namespace assay
