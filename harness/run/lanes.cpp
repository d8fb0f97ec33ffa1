#include "assay/harness/run/lanes.h"

#include <fmt/core.h>

#include <atomic>
#include <future>

#include "assay/harness/run/export_shelf.h"
#include "assay/harness/run/parallel.h"

namespace assay {
namespace {

class Lanes {
 public:
  Lanes(const std::vector<Lane>& lanes, Runner& runner, const LaneEvents& events)
      : lanes_(lanes), runner_(runner), events_(events), shelf_(runner) {
    for (const Lane& lane : lanes) {
      for (const Task& task : lane.tasks) shelf_.expect(task.cell);
    }
  }

  void measure() {
    in_parallel(lanes_.size(), [&](std::size_t lane) {
      try {
        drive(lane);
      } catch (const DeviceLost& loss) {
        events_.fault(lane, loss.what());
      } catch (...) {
        abandoned_ = true;
        throw;
      }
    });
  }

 private:
  /// Exporting beside this machine's own scoring would only slow both, and make export_ms noisy.
  std::future<Evaluation> start_export(const Task& task) {
    const std::launch when = task.cell.device.is_remote() ? std::launch::async : std::launch::deferred;
    return std::async(when, [&] { return shelf_.take(task.cell); });
  }

  void drive(std::size_t lane) {
    const std::vector<Task>& tasks = lanes_[lane].tasks;
    Runner runner = runner_.on(open_device(lanes_[lane].device));
    std::future<Evaluation> next;
    for (std::size_t index = 0; index < tasks.size() && !abandoned_ && !events_.out_of_time(); ++index) {
      const Task& task = tasks[index];
      events_.starting(task);
      const Evaluation exported = next.valid() ? next.get() : shelf_.take(task.cell);
      if (index + 1 < tasks.size()) next = start_export(tasks[index + 1]);
      try {
        events_.finished(lane, task, runner.finish(task.cell, exported).record);
      } catch (const DeviceLost&) {
        throw;
      } catch (const DeviceFault& fault) {
        events_.fault(lane, fmt::format("{}: {}", task.cell.name, fault.what()));
      }
    }
  }

  const std::vector<Lane>& lanes_;
  Runner& runner_;
  const LaneEvents& events_;
  ExportShelf shelf_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

void measure_lanes(const std::vector<Lane>& lanes, Runner& runner, const LaneEvents& events) {
  Lanes(lanes, runner, events).measure();
}

}  // namespace assay
