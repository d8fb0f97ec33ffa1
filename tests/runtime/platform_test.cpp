#include <sched.h>

#include "assay/runtime/platform/cpu.h"
#include "assay/runtime/platform/file.h"
#include "scratch.h"

namespace assay {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// Cores of the given speeds and counts, each with `threads` hardware threads.
Topology topology_of(std::initializer_list<std::pair<double, int>> kinds, int threads = 1) {
  Topology topology;
  for (const auto& [speed, count] : kinds) {
    for (int i = 0; i < count * threads; ++i) {
      const int id = static_cast<int>(topology.cores.size());
      topology.cores.push_back({id, id / threads, speed});
    }
  }
  return topology;
}

TEST(Threads, DefaultToTheFastPhysicalCores) {
  EXPECT_EQ(default_threads(topology_of({{5.4, 8}, {4.2, 12}})), 8);
  EXPECT_EQ(default_threads(topology_of({{1024, 1}, {700, 5}, {300, 2}})), 6);
  EXPECT_EQ(default_threads(topology_of({{5.7, 2}, {5.5, 6}}, 2)), 8);
  EXPECT_EQ(default_threads(topology_of({{0, 4}})), 4);
}

TEST(Threads, RespectTheTightestQuotaAboveTheProcess) {
  const Scratch root;
  root.write("proc/self/cgroup", "0::/jobs/mine\n");
  root.write("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  Topology topology = topology_of({{0, 8}});
  topology.quota = read_topology(root.path()).quota;
  EXPECT_EQ(default_threads(topology), 2);

  root.write("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  topology.quota = read_topology(root.path()).quota;
  EXPECT_EQ(default_threads(topology), 1);
}

TEST(Threads, RespectAffinity) {
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  cpu_set_t one{};
  const int current = sched_getcpu();
  CPU_SET(current, &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(default_threads(), 1);
  sched_setaffinity(0, sizeof all, &all);
}

TEST(Text, ReadsAsWindowsSavesIt) {
  const Scratch scratch;
  EXPECT_EQ(read_text(scratch.write("a", "\xEF\xBB\xBFna\xC3\xAFve\r\ntext\r")), "na\xC3\xAFve\ntext\n");
  EXPECT_THAT(refusal([&] { read_text(scratch.write("latin.txt", "fine\nna\xEFve")); }),
              AllOf(HasSubstr("latin.txt"), HasSubstr("line 2"), HasSubstr("UTF-8")));
  EXPECT_THAT(refusal([&] { read_text(scratch.write("wide", std::string("h\0i\0", 4))); }),
              HasSubstr("UTF-8"));
  EXPECT_THAT(refusal([&] { read_text(scratch.write("long", "12345"), 4); }), HasSubstr("limit"));
}

TEST(OutputFile, ReplacesNothingUntilCommitted) {
  const Scratch scratch;
  const auto path = scratch.write("kept", "old");
  {
    const OutputFile abandoned(path);
    abandoned.write(0, std::as_bytes(std::span("new")));
  }
  EXPECT_EQ(read_file(path), "old");
  write_file(path, "newer");
  EXPECT_EQ(read_file(path), "newer");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 1);
}

}  // namespace
}  // namespace assay
