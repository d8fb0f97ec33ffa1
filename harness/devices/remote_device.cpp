#include "assay/harness/devices/remote_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "assay/harness/devices/object_store.h"
#include "assay/harness/devices/session.h"
#include "assay/harness/installation.h"
#include "assay/harness/supervision/command.h"
#include "assay/harness/supervision/interrupt.h"
#include "assay/results/table.h"

namespace assay {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t thread_stack_bytes = 8 << 20;

class RemoteDevice : public Device {
 public:
  using Device::Device;

  const DeviceFacts& facts() override {
    if (!control_ || (store_.expired() && control_->is_broken())) connect();
    return facts_;
  }

  DeviceTurn take_turn(MachineLock::For /*purpose*/) override {
    if (DeviceTurn outer = store_.lock()) return outer;
    facts();
    claim_turn();
    auto store = std::make_shared<ObjectStore>(control_, spec().limit_bytes);
    store_ = store;
    return store;
  }

  std::string place(const fs::path& path) override { return store_.lock()->place(parcel_of(path)); }
  std::string place_afresh(const fs::path& file) override { return store_.lock()->copy(parcel_of(file)); }

  std::string place_entries(const fs::path& root, const std::vector<std::string>& entries) override {
    return entries.empty()
               ? ""
               : store_.lock()->place(parcel_of(root.empty() ? fs::current_path() : root, entries));
  }

  /// The limits are as a local child's; see data_limit() there.
  Launch reach(Launch launch) override {
    std::uint64_t& cap = launch.limits.memory_bytes;
    const std::uint64_t data_bytes = cap + thread_stack_bytes * facts_.topology.cores.size();
    Words call{"start_worker", launch.directory.empty() ? store_.lock()->drafts() : launch.directory.string(),
               cap == 0 ? "unlimited" : std::to_string(data_bytes >> 10)};
    call.insert(call.end(), launch.command.begin(), launch.command.end());
    if (cap == 0) cap = facts_.memory_bytes / 10 * 9;
    return session_launch(control_, call, launch.limits);
  }

  std::string platform() override {
    if (!platform_) platform_ = find_platform();
    return *platform_;
  }

 private:
  Fields read_files(const std::vector<std::string>& patterns) override {
    Words call = patterns;
    call.insert(call.begin(), "read_files");
    return parse_fields(control_->ask(call));
  }

  /// A device that has been reached before may be rebooting. One that has not gets a second try only.
  void connect() {
    const double patience = control_ ? spec().patience_seconds : 0;
    control_.reset();
    platform_.reset();
    const Stopwatch waited;
    for (int attempt = 1;; ++attempt) {
      try {
        auto control = std::make_shared<ControlShell>(spec());
        facts_ = parse_probe(control->ask({"probe"}));
        control_ = std::move(control);
        return;
      } catch (const DeviceFault& fault) {
        if (attempt > 1 && waited.seconds() > patience)
          throw DeviceLost(fmt::format("it cannot be reached ({})", fault.what()));
      }
      if (attempt == 1 && patience > 0)
        fmt::print(stderr, "waiting up to {:g} s for {} to come back\n", patience, printable(spec().name));
      pause_for(std::min(0.5 * attempt, 5.0));
    }
  }

  /// Pauses at random, so that two who both withdrew do not meet again.
  void claim_turn() {
    constexpr double explain_after = 3;
    const Stopwatch waited;
    std::random_device random;
    for (bool explained = false; !control_->ask({"claim_turn"}).starts_with("granted");) {
      if (waited.seconds() > explain_after && !std::exchange(explained, true))
        fmt::print(stderr, "waiting for another Assay that is using {}\n", printable(spec().name));
      pause_for(std::uniform_real_distribution(0.05, 0.25)(random));
    }
  }

  /// Whether this machine's worker finds its libraries there shows only by trying.
  std::string find_platform() {
    if (facts_.system == "linux" && facts_.architecture == host_architecture() &&
        run_command(reach({.command = {place(worker_executable())}})).succeeded) {
      return "";
    }
    const std::string own = facts_.system + "-" + facts_.architecture;
    const bool takes_linux = facts_.system == "android" && !fs::exists(worker_for(own));
    return takes_linux ? "linux-" + facts_.architecture : own;
  }

  std::shared_ptr<ControlShell> control_;
  DeviceFacts facts_;
  std::optional<std::string> platform_;
  std::weak_ptr<ObjectStore> store_;  ///< Lives as long as the turn.
};

}  // namespace

std::shared_ptr<Device> open_remote_device(const DeviceSpec& spec) {
  return std::make_shared<RemoteDevice>(spec);
}

}  // namespace assay
