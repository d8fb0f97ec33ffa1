#include "assay/harness/run/provenance.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <fstream>

#include "assay/harness/git/git.h"
#include "assay/results/table.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/cpu.h"
#include "assay/runtime/platform/environment.h"

namespace assay {
namespace {

/// The value in the first line of a system file that is like `key = "value"`, or empty.
std::string field(const char* file, std::string_view key) {
  constexpr const char* padding = " \t:=\"";
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find_first_not_of(padding, key.size());
    if (line.starts_with(key) && start != std::string::npos) {
      return line.substr(start, line.find_last_not_of(padding) + 1 - start);
    }
  }
  return "";
}

utsname kernel() {
  utsname names{};
  uname(&names);
  return names;
}

}  // namespace

std::string local_device() {
  if (std::string chosen = environment("ASSAY_DEVICE"); !chosen.empty()) return chosen;
  const std::string processor = field("/proc/cpuinfo", "model name");
  return fmt::format("{} x{}", processor.empty() ? kernel().machine : processor,
                     read_topology().cores.size());
}

std::string local_os() {
  const utsname names = kernel();
  const std::string distribution = field("/etc/os-release", "PRETTY_NAME");
  return fmt::format("{}{}{} {}", distribution, distribution.empty() ? "" : ", ", names.sysname,
                     names.release);
}

RunRecord describe_run(const std::string& matrix, const std::filesystem::path& directory) {
  RunRecord run{.matrix = matrix, .device = local_device(), .os = local_os()};
  const Git git(directory);
  const CommandResult head = git.run({"rev-parse", "--verify", "HEAD"});
  // In a container, the checkout is often another user's. This word is the same in every language.
  if (head.log.find("safe.directory") != std::string::npos)
    fmt::print(stderr, "note: this run will name no commit, since git says: {}\n", printable(head.log));
  if (!head.succeeded) return run;

  run.commit = last_line(head.output);
  run.subject = git({"log", "-1", "--no-show-signature", "--format=%s"});
  run.commit_time = std::stoll(git({"log", "-1", "--no-show-signature", "--format=%ct"}));
  run.repository = git.attempt({"remote", "get-url", "origin"}).value_or("");
  // Files that git does not track are left out: the database is often one of them, and changes as cells end.
  const std::string changes = git({"diff-index", "--patch", "--full-index", "--no-ext-diff", "HEAD", "--"});
  if (!changes.empty()) run.uncommitted = hash_of(changes);
  return run;
}

RunRecord run_on(const DeviceSpec& device, RunRecord run) {
  if (!device.is_host()) run.device = device.name;
  if (device.is_remote()) run.os.clear();
  return run;
}

}  // namespace assay
