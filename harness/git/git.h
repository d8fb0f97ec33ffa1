#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "assay/harness/supervision/command.h"

namespace assay {

/// The start of a command that forgets which repository a calling hook or `git bisect run` was in.
std::vector<std::string> outside_git();

/// Runs git in one folder, without hooks or prompts.
class Git {
 public:
  using Words = std::vector<std::string>;

  /// `variables` are like "NAME=value".
  explicit Git(std::filesystem::path folder, Words variables = {});

  Git with(const Words& variables) const;

  /// Its output, less a final line end. Throws std::runtime_error, in git's own words, when it fails.
  std::string operator()(const Words& arguments) const;

  /// The same, but nothing when it fails.
  std::optional<std::string> attempt(const Words& arguments) const;

  /// The non-empty fields of its output.
  Words fields(const Words& arguments, char separator) const;

  CommandResult run(const Words& arguments) const;

 private:
  std::filesystem::path folder_;
  Words variables_;
};

}  // namespace assay
