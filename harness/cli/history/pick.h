#pragma once

#include "assay/harness/cli/command.h"

namespace assay {

Command pick_command();

}  // namespace assay
