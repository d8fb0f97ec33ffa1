#include "assay/harness/devices/shell.h"

#include <fmt/format.h>

#include <cmath>
#include <condition_variable>

#include "assay/harness/devices/facts.h"
#include "assay/harness/installation.h"
#include "assay/harness/supervision/command.h"
#include "assay/runtime/platform/file.h"

namespace assay {

std::string device_script(const Words& call) {
  static const std::string script = read_file(data_folder() / "device.sh");
  return script + shell_line(call);
}

ControlShell::ControlShell(const DeviceSpec& device)
    : link_(device),
      process_(std::in_place,
               Launch{.command = link_.first(), .limits = {.seconds = device.timeout_seconds}}) {
  process_->watch_every(std::chrono::milliseconds(50));
  const std::string silence = fmt::format("{:.0f}", std::ceil(device.timeout_seconds));
  folder_ = parse_fields(converse(device_script({"open_control", device.folder, silence})))["folder"];
  heartbeat_ = std::jthread([this, seconds = device.timeout_seconds / 4](const std::stop_token& stop) {
    keep_alive(stop, seconds);
  });
}

void ControlShell::keep_alive(const std::stop_token& stop, double seconds) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  std::condition_variable_any stopping;
  while (!stopping.wait_for(lock, stop, std::chrono::duration<double>(seconds),
                            [&] { return stop.stop_requested(); }))
    tell({"true"});
}

std::string ControlShell::converse(const std::string& text) {
  constexpr std::string_view done = "assay-done ";
  const std::scoped_lock lock(mutex_);
  if (!process_) throw DeviceFault(cause_);
  std::string printed;
  std::optional<std::string> line;
  try {
    for (line = process_->exchange(text); line && !line->starts_with(done); line = process_->next_line())
      printed += *line + '\n';
  } catch (const std::exception& error) {
    // The rest of this answer would be taken for the next one.
    cause_ = error.what();
    process_.reset();
    throw;
  }
  const std::string complaint = last_line(process_->log());
  if (line && line->substr(done.size()) == "0") return printed;
  if (line) throw DeviceFault("a command failed on the device: " + complaint);

  const ProcessEnd& ending = *process_->ending();
  cause_ = ending.status == CellStatus::timed_out
               ? "the link went silent"
               : fmt::format("the link closed: {}", complaint.empty() ? ending.message : complaint);
  process_.reset();
  throw DeviceFault(cause_);
}

std::string ControlShell::ask(const Words& call) { return converse("answer " + shell_line(call)); }

void ControlShell::tell(const Words& call) noexcept {
  try {
    ask(call);
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    cause_ = error.what();
    process_.reset();
  }
}

bool ControlShell::is_broken() {
  const std::scoped_lock lock(mutex_);
  return !process_;
}

}  // namespace assay
