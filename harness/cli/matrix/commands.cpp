#include "assay/harness/cli/command.h"

namespace assay {

std::vector<Command> matrix_commands() { return {}; }

}  // namespace assay
