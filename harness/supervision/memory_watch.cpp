#include "assay/harness/supervision/memory_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace assay {
namespace fs = std::filesystem;
namespace {

void add_family(int process, MemoryUse& family) {
  const std::optional<MemoryUse> own = memory_use(process);
  if (!own) return;
  family.peak = std::max(family.peak, own->peak);
  family.anonymous += own->anonymous;
  family.file_backed += own->file_backed;

  std::error_code ended;
  for (fs::directory_iterator thread(fmt::format("/proc/{}/task", process), ended), end; thread != end;
       thread.increment(ended)) {
    std::ifstream children(thread->path() / "children");
    for (int child = 0; children >> child;) add_family(child, family);
  }
}

const TracePoint& higher(const TracePoint& a, const TracePoint& b) {
  return a.total_bytes > b.total_bytes ? a : b;
}

}  // namespace

void MemoryWatch::sample(int process, double seconds) {
  MemoryUse use;
  add_family(process, use);
  add(use, seconds);
}

void MemoryWatch::add(const MemoryUse& use, double seconds) {
  if (use.peak == 0) return;
  peaks_.total = std::max({peaks_.total, use.peak, use.resident()});
  peaks_.anonymous = std::max(peaks_.anonymous, use.anonymous);
  peaks_.file_backed = std::max(peaks_.file_backed, use.file_backed);
  add_to_trace({seconds, use.resident(), use.anonymous});
}

void MemoryWatch::add_to_trace(const TracePoint& point) {
  if (readings_in_last_point_ < readings_per_point_) {
    trace_.back() = higher(trace_.back(), point);
    ++readings_in_last_point_;
    return;
  }
  if (trace_.size() == max_trace_points) {
    for (std::size_t i = 0; i < max_trace_points / 2; ++i)
      trace_[i] = higher(trace_[2 * i], trace_[2 * i + 1]);
    trace_.resize(max_trace_points / 2);
    readings_per_point_ *= 2;
  }
  trace_.push_back(point);
  readings_in_last_point_ = 1;
}

std::uint64_t kernel_oom_kills() {
  std::ifstream counters("/proc/vmstat");
  std::string name;
  for (std::uint64_t count = 0; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

}  // namespace assay
