#include "assay/harness/git/git.h"

#include <fmt/format.h>

#include <sstream>
#include <stdexcept>

#include "assay/results/credentials.h"

namespace assay {
namespace {

std::string chomped(std::string text) {
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace

std::vector<std::string> outside_git() {
  // Those of `git rev-parse --local-env-vars` that name a repository or a part of one. Settings in the
  // environment stay, since CI passes safe.directory and its credentials that way.
  return {"env",
          "-uGIT_DIR",
          "-uGIT_WORK_TREE",
          "-uGIT_IMPLICIT_WORK_TREE",
          "-uGIT_INDEX_FILE",
          "-uGIT_OBJECT_DIRECTORY",
          "-uGIT_ALTERNATE_OBJECT_DIRECTORIES",
          "-uGIT_COMMON_DIR",
          "-uGIT_PREFIX",
          "-uGIT_CONFIG",
          "-uGIT_GRAFT_FILE",
          "-uGIT_SHALLOW_FILE"};
}

Git::Git(std::filesystem::path folder, Words variables)
    : folder_(std::move(folder)), variables_(std::move(variables)) {}

Git Git::with(const Words& variables) const {
  Git git = *this;
  git.variables_.insert(git.variables_.end(), variables.begin(), variables.end());
  return git;
}

CommandResult Git::run(const Words& arguments) const {
  Words command = outside_git();
  command.insert(command.end(), variables_.begin(), variables_.end());
  command.insert(command.end(), {"GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "git", "-C", folder_});
  for (const char* setting :
       {"core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "gc.auto=0"}) {
    command.insert(command.end(), {"-c", setting});
  }
  command.insert(command.end(), arguments.begin(), arguments.end());
  CommandResult result = run_command({.command = command});
  result.log = without_credentials_in(result.log);
  return result;
}

std::string Git::operator()(const Words& arguments) const {
  const CommandResult result = run(arguments);
  if (!result.succeeded) {
    Words shown = arguments;
    for (std::string& word : shown) word = without_credentials(word);
    throw std::runtime_error(fmt::format("git {} in {} {}: {}", fmt::join(shown, " "), folder_.string(),
                                         result.ending, chomped(result.log)));
  }
  return chomped(result.output);
}

std::optional<std::string> Git::attempt(const Words& arguments) const {
  const CommandResult result = run(arguments);
  return result.succeeded ? std::optional(chomped(result.output)) : std::nullopt;
}

Git::Words Git::fields(const Words& arguments, char separator) const {
  Words fields;
  std::istringstream output((*this)(arguments));
  for (std::string field; std::getline(output, field, separator);) {
    if (!field.empty()) fields.push_back(field);
  }
  return fields;
}

}  // namespace assay
