#pragma once

#include "assay/harness/cli/command_line.h"

namespace assay {

Command cache_command();

/// Completes the commands that `groups` holds when it runs, so they must outlive it.
Command completion_command(const std::vector<CommandGroup>& groups);

}  // namespace assay
