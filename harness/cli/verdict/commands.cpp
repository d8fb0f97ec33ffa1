#include "assay/harness/cli/command.h"

namespace assay {

std::vector<Command> verdict_commands() { return {}; }

}  // namespace assay
