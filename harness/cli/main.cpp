#include <string>
#include <vector>

#include "assay/harness/cli/command_line.h"

int main(int argc, char** argv) {
  const std::vector<assay::CommandGroup> groups{
      {"Measure", assay::matrix_commands()},
      {"Judge a change", assay::verdict_commands()},
      {"Read the results", assay::history_commands()},
      {"Export and run one model", assay::stack_commands()},
  };
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return static_cast<int>(assay::run_command_line(groups, arguments));
}
