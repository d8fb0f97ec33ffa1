#pragma once

#include "assay/harness/cli/command.h"

namespace assay {

Command export_command();
Command generate_command();
Command eval_command();
Command bench_command();
Command logits_command();
Command tokenize_command();
Command inspect_command();
Command locate_command();

}  // namespace assay
