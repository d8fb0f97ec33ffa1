#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "assay/harness/cli/command.h"
#include "assay/runtime/session.h"
#include "assay/runtime/tokenizer/tokenizer.h"

// The flags, and the checks of them, that the stack's commands share.
namespace assay {

/// Which program to run, and how.
struct ProgramFlags {
  std::string path;
  std::string tokenizer;
  int threads = 0;

  Option path_option();
  Option tokenizer_option();
  Option threads_option();

  Session open() const;

  /// The one that the flag names, else the one that the program carries.
  std::unique_ptr<Tokenizer> load_tokenizer(const Program& program) const;
};

Option json_option(bool& json);

/// Throws InputError, naming the flag, when its value is out of range.
void require_between(std::string_view flag, int value, int lowest, int highest = 1 << 24);

/// A thread count for the engine, where 0, or llama_main's -1, means the default.
int checked_threads(int threads);

/// Throws InputError, before any work is done, when `what` needs more tokens than the session holds.
void require_context(const Session& session, std::size_t tokens, std::string_view what);

/// Throws InputError when writing `output` would destroy an input, under any of its names.
void protect_inputs(const std::filesystem::path& output, const std::vector<std::filesystem::path>& inputs);

/// Ids separated by white space. Errors name `origin`.
std::vector<Token> parse_ids(std::string_view text, std::string_view origin);

/// Tells the user something that is no result, on standard error.
void note(std::string_view message);

}  // namespace assay
