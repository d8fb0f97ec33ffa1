#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "assay/harness/supervision/launch.h"

namespace assay {

struct CommandResult {
  bool succeeded = false;
  std::string ending;  ///< For people, such as "exited with status 2" or "cannot start c++: No such file".
  std::string output;  ///< All of its standard output.
  std::string log;     ///< The end of its standard error.
};

/// Runs a program, such as a compiler, to its end with an empty input. Like a worker, it keeps to its limits,
/// and neither it nor its children outlive the harness.
CommandResult run_command(const Launch& launch);

/// One word that a POSIX shell reads as `text`.
std::string shell_word(std::string_view text);

/// The line that a POSIX shell reads as these words.
std::string shell_line(const std::vector<std::string>& words);

/// The last line that is not empty, which is where a program says why it failed.
std::string last_line(std::string_view text);

}  // namespace assay
