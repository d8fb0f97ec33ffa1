#include "assay/harness/matrix/compile.h"

#include "assay/harness/cache.h"
#include "assay/harness/installation.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/environment.h"
#include "assay/runtime/platform/file.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t matrices_limit = 64 << 20;

/// A matrix only prints, so one that takes longer is stuck.
constexpr double print_seconds = 20;

std::string run_compiler(const fs::path& source, const std::string& flags) {
  const std::string line = fmt::format("exec {} -std=c++20 -I {} {} {}", matrix_compiler(),
                                       shell_word((data_folder() / "include").string()),
                                       shell_word(fs::absolute(source).string()), flags);
  const CommandResult result = run_command({.command = {"/bin/sh", "-c", line}});
  if (!result.succeeded) {
    throw InputError("{}: the compiler, {}, {}:\n{}", source.string(), matrix_compiler(), result.ending,
                     result.log);
  }
  return result.output;
}

fs::path compile(const fs::path& source) {
  const MachineLock lock(MachineLock::For::work);
  // Preprocessing takes a tenth of the time, and is the one way to know of every header that matters.
  const std::string key = hash_of(matrix_compiler() + run_compiler(source, "-E -P"));
  fs::path program = bounded_cache("matrices", matrices_limit) / key;
  if (!use_cached(program)) {
    const ScratchFolder scratch;
    const fs::path draft = scratch.path() / "matrix";
    run_compiler(source, "-o " + shell_word(draft.string()));
    fs::rename(draft, program);
  }
  return program;
}

}  // namespace

std::string matrix_compiler() { return environment("CXX", "c++"); }

std::string compile_and_print(const fs::path& source) {
  read_text(source);  // Names a missing or wrongly encoded file better than a compiler does.
  const CommandResult result =
      run_command({.command = {compile(source)}, .limits = {.seconds = print_seconds}});
  if (!result.succeeded)
    throw InputError("{}: the matrix {}\n{}", source.string(), result.ending, result.log);
  return result.output;
}

}  // namespace assay
