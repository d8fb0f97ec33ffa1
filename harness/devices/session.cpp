#include "assay/harness/devices/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "assay/harness/supervision/command.h"

namespace assay {
namespace {

/// A shell reports a death by a signal as this plus the signal's number.
constexpr int signal_status = 128;

class ShellSession : public FarEnd {
 public:
  ShellSession(std::shared_ptr<ControlShell> control, Words call)
      : control_(std::move(control)), call_(std::move(call)) {
    call_.insert(call_.begin(), "session");
  }

  ~ShellSession() override {
    if (group_ > 0) control_->tell({"end_group", std::to_string(group_)});
  }

  std::string opening() const override { return device_script(call_); }

  bool announces_start(const std::string& line) override {
    std::istringstream words(line);
    std::string word;
    int group = 0;
    if (!(words >> word >> group >> process_) || word != "assay-started" || group <= 1) return false;
    group_ = group;
    oom_kills_ = control_->ask({"watch_group", std::to_string(group_)});
    return true;
  }

  MemoryUse memory() override {
    MemoryUse use;
    if (group_ == 0) return use;
    std::istringstream lines(control_->ask({"memory_of", std::to_string(process_)}));
    std::string key;
    for (std::uint64_t kib = 0; lines >> key >> kib;) {
      if (key == "VmHWM:" || key == "Resident:") use.peak = std::max(use.peak, kib << 10);
      if (key == "RssAnon:" || key == "RssShmem:") use.anonymous += kib << 10;
      if (key == "RssFile:") use.file_backed += kib << 10;
    }
    return use;
  }

  /// By name, since the numbers differ between systems.
  void signal(int number) override {
    const char* name = number == SIGSTOP ? "STOP" : number == SIGCONT ? "CONT" : "KILL";
    if (group_ > 0) control_->ask({"signal_group", name, std::to_string(group_)});
  }

  bool saw_oom_kill() override { return control_->ask({"oom_kills"}) != oom_kills_; }

  Termination termination(std::string& log) override {
    constexpr std::string_view ended = "\nassay-ended ";
    const std::size_t at = log.rfind(ended);
    if (group_ == 0 || at == std::string::npos) {
      control_->tell({"true"});  // Notices a dead connection now, so that the next attempt makes a new one.
      throw DeviceFault(fmt::format("the link closed{}{}", log.empty() ? "" : ": ", last_line(log)));
    }
    const int status = std::atoi(log.c_str() + at + ended.size());
    log.erase(at);
    const bool signalled = status > signal_status && status < signal_status + NSIG;
    return signalled ? Termination{.signal = status - signal_status} : Termination{.status = status};
  }

 private:
  std::shared_ptr<ControlShell> control_;
  Words call_;
  int group_ = 0;
  int process_ = 0;
  std::string oom_kills_;
};

}  // namespace

Launch session_launch(const std::shared_ptr<ControlShell>& control, const Words& call, const Limits& limits) {
  return {.command = control->link().further(), .limits = limits, .far_end = [control, call] {
            return std::make_unique<ShellSession>(control, call);
          }};
}

}  // namespace assay
