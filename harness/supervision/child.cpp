#include "assay/harness/supervision/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

namespace assay {
namespace {

[[noreturn]] void cannot_start(int code = errno) {
  throw std::system_error(code, std::generic_category(), "cannot start a process");
}

struct Channel {
  Descriptor reader;
  Descriptor writer;
};

Channel make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannot_start();
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Channel make_socket() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) cannot_start();
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Points into `words`, as exec wants them.
std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> child_environment() {
  std::vector<std::string> variables{fmt::format("{}=1", supervised_variable)};
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

/// RLIMIT_DATA makes a huge allocation fail at once, before the watchdog could see it. But it also counts
/// threads' untouched stacks, so without room for those, a cap would depend on the number of cores.
rlimit data_limit(const Limits& limits) {
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  if (limits.memory_bytes == 0) return limit;

  pthread_attr_t defaults;
  std::size_t stack = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
  const rlim_t bytes =
      std::min<rlim_t>(limit.rlim_cur, limits.memory_bytes + stack * std::thread::hardware_concurrency());
  return {bytes, bytes};
}

/// A file that has just been written is busy for as long as another thread's child has not yet made its exec.
void execute(char* const* arguments, char* const* environment) {
  for (int tries = 0; tries < 200; ++tries) {
    execvpe(arguments[0], arguments, environment);
    if (errno != ETXTBSY) return;
    usleep(10'000);
  }
}

/// `become` shares this process's memory until it execs or exits, so it may only make system calls. A fork
/// would copy our page tables, which is a fifth of a small cell's time.
template <class Become>
pid_t start_child(const Become& become) {
  const pid_t id = vfork();  // NOLINT(bugprone-unsafe-functions): posix_spawn cannot set a limit.
  if (id == 0) become();
  if (id < 0) cannot_start();
  return id;
}

void reap(pid_t process) {
  while (waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

Child::Child(const Launch& launch) {
  std::vector<std::string> words = launch.command;
  std::vector<std::string> variables = child_environment();
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  const rlimit memory = data_limit(launch.far_end ? Limits{} : launch.limits);
  Channel in = make_socket();
  Channel out = make_pipe();
  Channel errors = make_pipe();
  Channel failure = make_pipe();

  id_ = start_child([&] {
    if (setpgid(0, 0) == 0 && dup2(in.reader.number(), STDIN_FILENO) >= 0 &&
        dup2(out.writer.number(), STDOUT_FILENO) >= 0 && dup2(errors.writer.number(), STDERR_FILENO) >= 0 &&
        (launch.directory.empty() || chdir(launch.directory.c_str()) == 0) &&
        setrlimit(RLIMIT_DATA, &memory) == 0) {
      execute(arguments.data(), environment.data());
    }
    const int code = errno;
    _exit(write(failure.writer.number(), &code, sizeof code) > 0 ? 127 : 126);
  });
  input = std::move(in.writer);
  output = std::move(out.reader);
  log = std::move(errors.reader);

  // This also waits for the exec, before which the child's memory readings would be ours.
  failure.writer = Descriptor();
  int code = 0;
  while (read(failure.reader.number(), &code, sizeof code) < 0 && errno == EINTR) {
  }
  if (code != 0) start_error_ = fmt::format("cannot start {}: {}", words[0], std::strerror(code));

  // When the whole machine runs out of memory, the kernel should pick this process and not the harness.
  std::ofstream(fmt::format("/proc/{}/oom_score_adj", id_)) << 1000;
  try {
    start_keeper();
  } catch (...) {
    end();
    throw;
  }
}

// The keeper waits for the end of a pipe that only this process holds open, and then kills the group. Unlike
// PR_SET_PDEATHSIG, that reaches grandchildren. It has its own group, so neither Ctrl-C nor a stop touches
// it.
void Child::start_keeper() {
  Channel lifeline = make_pipe();
  std::vector<std::string> words{"sh", "-c", fmt::format("read nothing; kill -s KILL -- -{}", id_)};
  std::array<char*, 1> no_environment{};

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, lifeline.reader.number(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int code = posix_spawn(&keeper_, "/bin/sh", &streams, &attributes, pointers_to(words).data(),
                               no_environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  if (code != 0) cannot_start(code);
  lifeline_ = std::move(lifeline.writer);
}

Child::~Child() { end(); }

// The child is reaped last. Until then its id cannot be given to another process, so no signal can go astray.
void Child::end() {
  signal(SIGKILL);
  if (keeper_ > 0) {
    kill(keeper_, SIGKILL);
    reap(keeper_);
  }
  kill(id_, SIGKILL);  // It may have left its group.
  reap(id_);
}

std::optional<Termination> Child::termination() const {
  siginfo_t info{};
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot wait for a process");
  }
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? Termination{.status = info.si_status}
                                    : Termination{.signal = info.si_status};
}

void Child::signal(int number) const { kill(-id_, number); }

}  // namespace assay
