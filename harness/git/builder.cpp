#include "assay/harness/git/builder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "assay/harness/cache.h"
#include "assay/harness/supervision/machine_lock.h"
#include "assay/results/credentials.h"
#include "assay/runtime/error.h"
#include "assay/runtime/hash.h"
#include "assay/runtime/platform/file.h"
#include "assay/runtime/stopwatch.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t max_kept_builds = 256;
constexpr std::size_t log_tail_bytes = 2000;

std::string tail_of(const fs::path& log) {
  if (!fs::exists(log)) return "";
  const InputFile file(log);
  const std::size_t size = std::min<std::uint64_t>(file.size(), log_tail_bytes);
  const std::string tail = file.read(file.size() - size, size);
  return size < file.size() ? tail.substr(tail.find('\n') + 1) : tail;
}

bool disk_is_full(const fs::path& folder, const std::string& log) {
  return fs::space(folder).available < (1 << 20) || log.find("No space left on device") != std::string::npos;
}

void forget_least_used(const fs::path& builds) {
  std::vector<fs::path> folders(fs::directory_iterator(builds), {});
  if (folders.size() <= max_kept_builds) return;
  const fs::path oldest =
      std::ranges::min(folders, {}, [](const fs::path& folder) { return fs::last_write_time(folder); });
  // Renamed first, so that a half-removed build is never taken for a whole one.
  fs::rename(oldest, builds / "draft");
  fs::remove_all(builds / "draft");
}

}  // namespace

Builder::Builder(const Repository& repository, BuildPlan plan)
    : repository_(repository),
      plan_(std::move(plan)),
      home_(repository.home() /
            hash_of(fmt::format("{}\n{}", plan_.command, fmt::join(plan_.keep, "\n"))).substr(0, 12)) {
  for (const std::string& kept : plan_.keep) {
    const fs::path path = fs::path(kept).lexically_normal();
    if (path.empty() || path.is_absolute() || *path.begin() == "..") {
      throw InputError("--keep {} is not a path inside the repository", kept);
    }
  }
  trim_cache(cache_limit());
  fs::create_directories(home_);
  lock_ = open((home_ / "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (lock_ < 0) throw std::system_error(errno, std::generic_category(), home_.string());
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0) {
    fmt::print(stderr, "Waiting for another assay that is building {}\n", repository.root().string());
    flock(lock_, LOCK_EX);
  }
}

Builder::~Builder() { close(lock_); }

fs::path Builder::worktree(int slot) const { return home_ / fmt::format("tree{}", slot); }

fs::path Builder::build(const Commit& commit, double seconds) {
  return plan_.keep.empty() ? build_in_place(commit, seconds) : build_and_keep(commit, seconds);
}

void Builder::build_in(const fs::path& folder, const Commit& commit, double seconds) const {
  const MachineLock lock(MachineLock::For::work);
  repository_.check_out(commit, folder);
  if (plan_.command.empty()) return;

  fmt::print(stderr, "Building {}\n", commit.label());
  const fs::path log = fs::path(folder) += ".log";
  std::vector<std::string> command = outside_git();
  command.insert(command.end(), {"CCACHE_BASEDIR=" + folder.string(), "/bin/sh", "-c",
                                 fmt::format("exec >{} 2>&1\n{}", shell_word(log.string()), plan_.command)});
  const Stopwatch stopwatch;
  const CommandResult result = run_command({command, folder, {.seconds = seconds}});
  if (result.succeeded) return;

  const std::string tail = without_credentials_in(tail_of(log) + result.log);
  if (disk_is_full(folder, tail)) {
    throw std::runtime_error(
        fmt::format("the disk that holds {} filled up while building {}", home_.string(), commit.label()));
  }
  if (stopwatch.seconds() >= seconds) {
    throw std::runtime_error(fmt::format("time ran out while building {}", commit.label()));
  }
  throw BuildFailure(commit, fmt::format("{} does not build: `{}` {}. The end of {}:\n{}", commit.label(),
                                         plan_.command, result.ending, log.string(), tail));
}

fs::path Builder::build_in_place(const Commit& commit, double seconds) {
  const auto stamp = [&](int slot) { return worktree(slot) += ".built"; };
  const auto holds_commit = [&](int slot) {
    return fs::exists(stamp(slot)) && fs::exists(worktree(slot)) && read_file(stamp(slot)) == commit.id;
  };
  const int slot = holds_commit(last_slot_) ? last_slot_ : 1 - last_slot_;
  if (!holds_commit(slot)) {
    fs::remove(stamp(slot));
    build_in(worktree(slot), commit, seconds);
    write_file(stamp(slot), commit.id);
  }
  last_slot_ = slot;
  return worktree(slot);
}

fs::path Builder::build_and_keep(const Commit& commit, double seconds) const {
  const fs::path builds = home_ / "builds";
  fs::path kept = builds / commit.id;
  if (fs::exists(kept)) {
    fs::last_write_time(kept, fs::file_time_type::clock::now());
    return kept;
  }

  build_in(worktree(0), commit, seconds);
  const fs::path draft = builds / "draft";
  fs::remove_all(draft);
  for (const std::string& path : plan_.keep) {
    if (!fs::exists(worktree(0) / path)) {
      throw BuildFailure(commit, fmt::format("building {} made no {}", commit.label(), path));
    }
    fs::create_directories((draft / path).parent_path());
    fs::copy(worktree(0) / path, draft / path,
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }
  fs::rename(draft, kept);
  forget_least_used(builds);
  return kept;
}

}  // namespace assay
