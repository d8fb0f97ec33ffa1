#include "assay/harness/slurm/job_set.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <fstream>
#include <sstream>
#include <system_error>

#include "assay/harness/installation.h"
#include "assay/harness/supervision/child.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/table.h"
#include "assay/runtime/error.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

// Outcomes are noticed through files. The queue only tells of jobs that died, which can wait this long.
constexpr double least_interval_seconds = 2;
constexpr double most_interval_seconds = 30;

/// A shell's start-up files often narrow what squeue shows and what scancel touches. Here that would make
/// live jobs look dead, or leave them running.
bool would_mislead(std::string_view variable) {
  return variable.starts_with("SQUEUE_") || variable.starts_with("SCANCEL_") || variable == "SBATCH_WAIT" ||
         variable == "SBATCH_ARRAY_INX";
}

CommandResult slurm(const std::vector<std::string>& words) {
  constexpr double seconds = 120;
  std::vector<std::string> command{"env"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable(*entry, std::strcspn(*entry, "="));
    if (would_mislead(variable)) command.push_back("-u" + variable);
  }
  command.insert(command.end(), words.begin(), words.end());
  return run_command({.command = command, .limits = {.seconds = seconds}});
}

double next_interval(double seconds) {
  return std::clamp(2 * seconds, least_interval_seconds, most_interval_seconds);
}

/// The line that tells of a refusal that time will lift, or empty. Every limit on queued jobs has the first
/// words in its name, such as QOSMaxSubmitJobPerUserLimit. After any later failure of the link, the job may
/// have arrived.
std::string passing_refusal(const CommandResult& result) {
  std::istringstream lines(result.log);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("SubmitJob") != std::string::npos || line.find("(connect failure)") != std::string::npos)
      return line;
  }
  return "";
}

std::string complaint_of(const CommandResult& result) {
  return result.log.empty() ? result.ending : last_line(result.log);
}

std::string licence_of(const DeviceSpec& device) {
  std::string name = device.name;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; },
      '_');
  return name;
}

/// A job is no child of this process, so it takes its own locks.
std::string job_script(const fs::path& order_file, const std::string& step) {
  return fmt::format("exec 2>>{}; unset {}; exec {}", shell_word((order_file.parent_path() / "log").string()),
                     supervised_variable, shell_line({assay_executable(), "job", step, order_file}));
}

/// The folders of coordinators that were killed and never resumed.
void remove_abandoned(const fs::path& parent) {
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::days(30);
  for (const fs::directory_entry& folder : fs::directory_iterator(parent)) {
    std::error_code vanished;
    if (const auto used = folder.last_write_time(vanished); !vanished && used < long_ago)
      fs::remove_all(folder, vanished);
  }
}

}  // namespace

JobSet::JobSet(const std::string& name) : name_("assay-" + name), folder_(cache_folder() / "slurm" / name) {
  fs::create_directories(folder_);
  claim_ = Descriptor(open((folder_ / "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  if (!claim_.is_open()) throw std::system_error(errno, std::generic_category(), folder_.string());
  if (flock(claim_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw InputError("another Assay is already looking after the jobs named {}", name_);
  fs::last_write_time(folder_, fs::file_time_type::clock::now());
  remove_abandoned(folder_.parent_path());
}

JobSet::~JobSet() {
  const Uninterrupted until_cancelled;
  try {
    const CommandResult result = slurm({"scancel", "--name=" + name_});
    if (!result.succeeded && interval_seconds_ > 0) throw std::runtime_error(complaint_of(result));
  } catch (const std::exception& error) {
    fmt::print(stderr, "cannot cancel the jobs named {}: {}\n", name_, printable(error.what()));
  }
  std::error_code still_written;  // By a job that is ending. What is left counts as abandoned in time.
  fs::remove_all(folder_, still_written);
}

std::vector<std::string> JobSet::sbatch_command(const JobRequest& request) const {
  std::vector<std::string> command{"sbatch",
                                   "--parsable",
                                   "--requeue",
                                   "--export=ALL",
                                   "--output=/dev/null",
                                   "--job-name=" + name_,
                                   "--comment=" + request.order,
                                   fmt::format("--mem={}M", (request.memory_bytes >> 20) + 1),
                                   "--wrap=" + job_script(order_file(request.order), request.step)};
  if (!request.after.empty()) command.push_back("--dependency=afterany:" + request.after);
  if (const std::optional<DeviceSpec>& device = request.device) {
    if (!device->node.empty()) command.push_back("--nodelist=" + device->node);
    if (device->is_remote()) command.push_back(fmt::format("--licenses={}:1", licence_of(*device)));
    if (!device->is_remote() && device->emulator.empty()) command.emplace_back("--exclusive");
  }
  return command;
}

std::string JobSet::submit(const JobRequest& request, const std::function<bool()>& keep_trying) {
  const auto try_once = [&] {
    const Uninterrupted until_submitted;  // Or the job could arrive after its cancellation.
    return slurm(sbatch_command(request));
  };
  CommandResult result = try_once();
  for (double pause = 0; !result.succeeded; result = try_once()) {
    const std::string refusal = passing_refusal(result);
    if (refusal.empty()) break;
    explain_wait(refusal);
    if (!keep_trying()) return "";
    pause = next_interval(pause);
    pause_for(pause);
  }
  if (result.succeeded) return result.output.substr(0, result.output.find_first_of(";\n"));
  if (request.device && result.log.find("Invalid license") != std::string::npos) {
    throw InputError("Slurm has no licence for {}; add {}:1 to Licenses= in slurm.conf", request.device->name,
                     licence_of(*request.device));
  }
  throw std::runtime_error("Slurm refused a job: " + complaint_of(result));
}

std::optional<std::set<std::string>> JobSet::live_orders() {
  if (since_asking_.seconds() < interval_seconds_) return std::nullopt;
  const CommandResult result = slurm({"squeue", "--noheader", "--all", "--name=" + name_, "--format=%k %r"});
  if (!result.succeeded && interval_seconds_ == 0)
    throw std::runtime_error("cannot reach Slurm: " + complaint_of(result));
  since_asking_ = Stopwatch();
  interval_seconds_ = next_interval(interval_seconds_);
  if (!result.succeeded) {
    explain_wait(complaint_of(result));
    return std::nullopt;
  }

  std::set<std::string> orders;
  std::istringstream lines(result.output);
  for (std::string order, reason; lines >> order && std::getline(lines >> std::ws, reason);) {
    orders.insert(order);
    if (reason != "None" && reason != "Dependency") explain_wait(reason);
  }
  return orders;
}

void JobSet::explain_wait(const std::string& reason) {
  if (explained_.insert(reason).second) fmt::print(stderr, "waiting for Slurm: {}\n", printable(reason));
}

std::string JobSet::last_words() const {
  std::string last = "they left no log; do the nodes share this machine's cache and build?";
  std::ifstream log(folder_ / "log");
  for (std::string line; std::getline(log, line);) last = line;
  return last;
}

}  // namespace assay
