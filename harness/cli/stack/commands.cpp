#include "assay/harness/cli/command.h"

namespace assay {

std::vector<Command> stack_commands() { return {}; }

}  // namespace assay
