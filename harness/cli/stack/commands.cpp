#include "assay/harness/cli/stack/commands.h"

namespace assay {

std::vector<Command> stack_commands() {
  return {export_command(), generate_command(), eval_command(),    bench_command(),
          logits_command(), tokenize_command(), inspect_command(), locate_command()};
}

}  // namespace assay
