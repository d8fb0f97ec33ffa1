#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "assay/harness/devices/spec.h"
#include "assay/harness/supervision/descriptor.h"
#include "assay/runtime/stopwatch.h"

namespace assay {

struct JobRequest {
  std::string step;   ///< As do_job() takes it.
  std::string order;  ///< The name of its order.
  std::uint64_t memory_bytes = 0;
  std::optional<DeviceSpec> device;  ///< The one that it must have to itself.
  std::string after;                 ///< The id of a job that must have ended, however it did; may be empty.
};

/// Slurm jobs that share a name and a folder in the cache. Those two are all the state there is, so a
/// coordinator that was killed finds its jobs again by the name. In any other ending, the jobs and the folder
/// go with it.
class JobSet {
 public:
  /// Throws InputError when another coordinator has the name.
  explicit JobSet(const std::string& name);
  JobSet(const JobSet&) = delete;
  JobSet& operator=(const JobSet&) = delete;
  ~JobSet();

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path order_file(const std::string& order) const { return folder_ / (order + ".order"); }

  /// Gives the job's id. While the user may queue no more jobs or the controller is away, it waits; once
  /// `keep_trying` says no, the id is empty. Throws InputError when Slurm does not know the device's licence.
  std::string submit(const JobRequest& request, const std::function<bool()>& keep_trying);

  /// The orders that have a job waiting or running. Nothing when it is too soon to ask Slurm again, or its
  /// controller does not answer; if that is so from the start, this throws.
  std::optional<std::set<std::string>> live_orders();

  /// For when jobs end without their outcomes.
  std::string last_words() const;

 private:
  std::vector<std::string> sbatch_command(const JobRequest& request) const;
  void explain_wait(const std::string& reason);

  std::string name_;
  std::filesystem::path folder_;
  Descriptor claim_;
  Stopwatch since_asking_;
  double interval_seconds_ = 0;
  std::set<std::string> explained_;
};

}  // namespace assay
