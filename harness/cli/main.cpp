#include <cstdio>
#include <string>
#include <vector>

#include "assay/harness/cli/command_line.h"
#include "assay/harness/cli/upkeep/commands.h"

int main(int argc, char** argv) {
  // Where both streams go to one log, as in CI, a note would otherwise land in the middle of a result's line.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::vector<assay::CommandGroup> groups{
      {"Measure", assay::matrix_commands()},
      {"Judge a change", assay::verdict_commands()},
      {"Read the results", assay::history_commands()},
      {"Export and run one model", assay::stack_commands()},
  };
  groups.push_back({"Upkeep", {assay::cache_command(), assay::completion_command(groups)}});
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return static_cast<int>(assay::run_command_line(groups, arguments));
}
