#include "assay/harness/supervision/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "assay/harness/supervision/interrupt.h"
#include "assay/results/table.h"
#include "assay/runtime/platform/memory.h"

namespace assay {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_log = 16 << 10;
constexpr std::size_t max_output = 256 << 20;

/// A reading from another machine takes a round trip, and some of that machine's time.
constexpr std::chrono::milliseconds least_far_interval = 50ms;

/// A wait this long means that the harness itself was suspended, as by Ctrl-Z, or that a link stalled, which
/// is not the child's fault.
constexpr double suspended_seconds = 5;

/// What C++, Python, Rust and the C library say as they give up for lack of memory.
constexpr const char* allocation_failures[] = {"std::bad_alloc",       "MemoryError",
                                               "memory allocation of", "Cannot allocate memory",
                                               "out of memory",        "memory exhausted"};

/// Appends what can be read without waiting, up to a pipe's largest size. Closes a stream that has ended.
void drain(Descriptor& stream, std::string& text) {
  std::array<char, 1 << 16> buffer;
  for (int reads = 0; reads < 16 && stream.is_open(); ++reads) {
    const ssize_t count = read(stream.number(), buffer.data(), buffer.size());
    if (count < 0) return;
    if (count == 0) stream = Descriptor();
    text.append(buffer.data(), count);
  }
}

bool ends_on_allocation_failure(std::string_view log) {
  constexpr std::size_t last_words = 400;
  log.remove_prefix(log.size() - std::min(log.size(), last_words));
  return std::ranges::any_of(allocation_failures,
                             [&](const char* words) { return log.find(words) != log.npos; });
}

}  // namespace

Process::Process(const Launch& launch) : limits_(launch.limits), child_(launch) {
  if (limits_.memory_bytes == 0) limits_.memory_bytes = machine_memory() / 10 * 9;
  fcntl(child_.output.number(), F_SETFL, O_NONBLOCK);
  fcntl(child_.log.number(), F_SETFL, O_NONBLOCK);
  if (!child_.start_error().empty()) ending_ = {CellStatus::crashed, child_.start_error()};
  if (!launch.far_end) return;

  far_end_ = launch.far_end();
  std::optional<std::string> line = exchange(far_end_->opening());
  while (line && !far_end_->announces_start(*line)) line = next_line();
  if (!line) throw DeviceFault("the link " + ending_->message);
}

void Process::restart_clock(double limit_seconds) {
  limits_.seconds = limit_seconds;
  stopwatch_ = Stopwatch();
}

std::optional<std::string> Process::exchange(const std::string& line) {
  unsent_ += line + '\n';
  return next_line();
}

std::optional<std::string> Process::next_line() {
  std::size_t searched = 0;
  std::size_t end = 0;
  const auto has_line = [&] {
    end = output_.find('\n', std::exchange(searched, output_.size()));
    return end != std::string::npos;
  };
  wait_until(has_line);
  if (end == std::string::npos) return std::nullopt;
  std::string reply = output_.substr(0, end);
  output_.erase(0, end + 1);
  return reply;
}

void Process::send(std::string_view bytes) {
  unsent_ += bytes;
  wait_until([&] { return unsent_.empty(); });
}

std::string Process::finish(const std::string& last) {
  unsent_ += last;
  closing_ = true;
  wait_until([] { return false; });
  return std::exchange(output_, "");
}

void Process::stop() {
  signal(SIGSTOP);
  stopped_ = true;
}

void Process::signal(int number) {
  if (far_end_) return far_end_->signal(number);
  child_.signal(number);
}

void Process::wait_until(const std::function<bool()>& done) {
  if (std::exchange(stopped_, false)) signal(SIGCONT);
  double deadline = seconds() + limits_.seconds;
  send_some();
  while (!done() && !ending_) {
    throw_if_interrupted();
    const Stopwatch wait;
    // Once the output has closed, the exit is a moment away, and no descriptor will announce it.
    transfer(child_.output.is_open() ? interval_ : 200us);
    read_memory();
    if (wait.seconds() > suspended_seconds) deadline += wait.seconds();
    watch(deadline);
  }
}

void Process::transfer(std::chrono::microseconds timeout) {
  std::array<pollfd, 3> streams{{{child_.output.number(), POLLIN},
                                 {child_.log.number(), POLLIN},
                                 {unsent_.empty() ? -1 : child_.input.number(), POLLOUT}}};
  const timespec limit{timeout / 1s, timeout % 1s / 1ns};
  ppoll(streams.data(), streams.size(), &limit, nullptr);
  receive();
  send_some();
}

void Process::send_some() {
  if (!unsent_.empty()) {
    const ssize_t count =
        ::send(child_.input.number(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      unsent_.erase(0, count);
    } else if (errno != EAGAIN && errno != EINTR) {
      unsent_.clear();  // It has closed its input; how it ends will say why.
    }
  }
  if (closing_ && unsent_.empty()) child_.input = Descriptor();
}

void Process::receive() {
  drain(child_.output, output_);
  drain(child_.log, log_);
  if (log_.size() > max_log) log_.erase(0, log_.size() - max_log);
}

void Process::read_memory() {
  if (!far_end_) return memory_.sample(child_.id(), seconds());
  const std::chrono::duration<double> interval = std::max(interval_, least_far_interval);
  const bool has_answered = !closing_ && output_.ends_with('\n');
  if (!has_answered && since_reading_.seconds() < interval.count()) return;
  memory_.add(far_end_->memory(), seconds());
  since_reading_ = Stopwatch();
}

void Process::watch(double deadline) {
  if (memory_.peaks().anonymous > limits_.memory_bytes) {
    kill(CellStatus::out_of_memory, "went past the memory cap of " + format_bytes(limits_.memory_bytes));
  } else if (const std::optional<Termination> termination = child_.termination()) {
    receive();
    ending_ = classify(far_end_ ? far_end_->termination(log_) : *termination);
  } else if (seconds() > deadline) {
    kill(CellStatus::timed_out, "went past the deadline of " + format_value(limits_.seconds, "s"));
  } else if (output_.size() > max_output) {
    kill(CellStatus::crashed, "printed more than " + format_bytes(max_output) + " at once");
  }
}

void Process::kill(CellStatus status, const std::string& message) {
  signal(SIGKILL);
  output_.clear();
  ending_ = {status, message};
}

ProcessEnd Process::classify(const Termination& termination) const {
  const auto [signal, status] = termination;
  if (signal == SIGKILL && (far_end_ ? far_end_->saw_oom_kill() : kernel_oom_kills() > oom_kills_before_)) {
    return {CellStatus::out_of_memory, "was killed by the kernel for lack of memory"};
  }
  const std::string message = signal != 0
                                  ? fmt::format("was ended by signal {} ({})", signal, strsignal(signal))
                                  : fmt::format("exited with status {}", status);
  if (signal == 0 && status == 0) return {CellStatus::ok, message};
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP) {
    return {CellStatus::killed, message};
  }
  if (ends_on_allocation_failure(log_))
    return {CellStatus::out_of_memory, "could not allocate memory, and " + message};
  return {CellStatus::crashed, message};
}

}  // namespace assay
