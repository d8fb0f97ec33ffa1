#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace assay {

enum class Exit : int {
  success = 0,
  regression = 1,    ///< Or a failed cell.
  bad_input = 2,     ///< Also any std::invalid_argument that a command throws.
  inconclusive = 3,  ///< Or the infrastructure failed; also any other exception.
};

/// A flag or positional argument, and the variable that it fills. The variable's value is the default.
struct Option {
  using Target = std::variant<bool*, int*, double*, std::string*, std::optional<int>*,
                              std::optional<std::string>*, std::vector<std::string>*>;

  std::string names;  ///< "-kv,--use_kv_cache", or "MATRIX" for a positional argument.
  Target target;
  std::string help;
  bool required = false;
};

/// Flags of a tool that a command stands in for, which it cannot honour. They are refused, never ignored.
struct RefusedFlags {
  std::string names;  ///< As in Option.
  std::string reason;
};

/// One subcommand, declared as data so that the flag parser is compiled once. `run` owns the variables that
/// the options point to, usually through a captured shared_ptr.
struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  std::function<Exit()> run;
  std::vector<RefusedFlags> refused;
};

std::vector<Command> matrix_commands();   ///< list, run, show, doctor
std::vector<Command> verdict_commands();  ///< gate, nightly, bisect, accept, baseline
std::vector<Command> history_commands();  ///< results, compare, changes, import, report
std::vector<Command> stack_commands();    ///< export, generate, eval, bench, logits, tokenize, inspect

}  // namespace assay
