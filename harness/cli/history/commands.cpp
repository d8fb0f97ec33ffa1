#include "assay/harness/cli/command.h"

namespace assay {

std::vector<Command> history_commands() { return {}; }

}  // namespace assay
