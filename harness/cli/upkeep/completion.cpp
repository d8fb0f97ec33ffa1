#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "assay/harness/cli/flag_spelling.h"
#include "assay/harness/cli/upkeep/commands.h"
#include "assay/harness/matrix/load.h"
#include "assay/runtime/error.h"

namespace assay {
namespace {

constexpr const char* zsh_preamble = R"(autoload -U +X compinit bashcompinit
(($+functions[compdef])) || compinit -D
bashcompinit
)";

/// What may follow one command.
struct Words {
  std::string command;
  std::string flags = "--help";
  std::string matrices;
};

Words words_after(const Command& command) {
  Words words{command.name};
  for (const Option& option : command.options) {
    if (option.names == "MATRIX") words.matrices = fmt::to_string(fmt::join(builtin_matrices(), " "));
    if (!is_positional(option)) words.flags += ' ' + option.names;
  }
  std::ranges::replace(words.flags, ',', ' ');
  return words;
}

std::string command_names(const std::vector<Words>& all) {
  std::string names = "--help --version";
  for (const Words& words : all) names += ' ' + words.command;
  return names;
}

/// Whatever it has no word for is completed as a file.
std::string bash_script(const std::vector<Words>& all) {
  std::string cases;
  for (const auto& [command, flags, matrices] : all)
    cases += fmt::format("    {}) flags='{}' first='{}' ;;\n", command, flags, matrices);
  return fmt::format(R"(_assay() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} flags= first= offered=
  case ${{COMP_WORDS[1]}} in
{}  esac
  case $COMP_CWORD:$typed in
    1:*) offered='{}' ;;
    *:-*) offered=$flags ;;
    2:*) offered=$first ;;
  esac
  COMPREPLY=($(compgen -W "$offered" -- "$typed"))
}}
complete -o default -F _assay assay
)",
                     cases, command_names(all));
}

std::string fish_script(const std::vector<Words>& all) {
  std::string script =
      fmt::format("complete -c assay -f -n __fish_use_subcommand -a '{}'\n", command_names(all));
  for (const auto& [command, flags, matrices] : all) {
    const std::string after = fmt::format("complete -c assay -n '__fish_seen_subcommand_from {}'", command);
    // On one line with the flags, the matrices would be offered as their values.
    if (!matrices.empty()) script += fmt::format("{} -a '{}'\n", after, matrices);
    script += after;
    std::istringstream names(flags);
    for (std::string flag; names >> flag;)
      script += flag.starts_with("--") ? " -l " + flag.substr(2) : " -o " + flag.substr(1);
    script += '\n';
  }
  return script;
}

std::string script_for(const std::string& shell, const std::vector<CommandGroup>& groups) {
  std::vector<Words> all;
  for (const CommandGroup& group : groups)
    std::ranges::transform(group.commands, back_inserter(all), words_after);
  if (shell == "bash") return bash_script(all);
  if (shell == "zsh") return zsh_preamble + bash_script(all);
  if (shell == "fish") return fish_script(all);
  throw InputError("the shell is bash, zsh or fish, not {}", shell);
}

}  // namespace

Command completion_command(const std::vector<CommandGroup>& groups) {
  const auto shell = std::make_shared<std::string>();
  return {.name = "completion",
          .summary = "Print a script that completes commands, flags and matrices",
          .example = "source <(assay completion bash)",
          .options = {{"SHELL", shell.get(), "bash, zsh or fish", true}},
          .run = [shell, &groups] {
            fmt::print("{}", script_for(*shell, groups));
            return Exit::success;
          }};
}

}  // namespace assay
