// The thread pool and the memory plan.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <stdexcept>

#include "assay/backends/cpu/plan.h"
#include "assay/backends/cpu/thread_pool.h"

namespace assay {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWithMoreThreadsThanCores) {
  ThreadPool pool(8);
  for (int tasks = 0; tasks < 400; ++tasks) {
    std::vector<int> runs(tasks);
    pool.for_each(tasks, [&](int task, int thread) { runs[task] += thread < pool.threads() ? 1 : 100; });
    ASSERT_THAT(runs, ::testing::Each(1));
  }
}

TEST(ThreadPool, OthersTakeOverAStalledThreadsShare) {
  ThreadPool pool(2);
  std::latch taken_over(1);
  std::vector<int> threads(64);
  // The first task cannot end until the last of the same share has run.
  pool.for_each(64, [&](int task, int thread) {
    threads[task] = thread;
    if (task == 0) taken_over.wait();
    if (task == 31) taken_over.count_down();
  });
  EXPECT_THAT(threads, ::testing::Contains(1));
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail = [](int task, int) {
    if (task % 7 == 3) throw std::out_of_range("task");
  };
  EXPECT_THROW(pool.for_each(50, fail), std::out_of_range);
  std::atomic<int> runs = 0;
  pool.for_each(50, [&](int, int) { ++runs; });
  EXPECT_EQ(runs, 50);
}

/// A chain of residual blocks: x + linear(swiglu(linear(x), linear(x))).
Graph residual_chain(int blocks) {
  Graph graph{.tensors = {{"matrix"}}, .nodes = {{Op::embedding, "x", 40}}};
  for (int x = 0; blocks > 0; --blocks, x += 5) {
    graph.nodes.insert(graph.nodes.end(), {{Op::linear, "gate", 100, {x}, {0}},
                                           {Op::linear, "up", 100, {x}, {0}},
                                           {Op::swiglu, "gated", 100, {x + 1, x + 2}},
                                           {Op::linear, "down", 40, {x + 3}, {0}},
                                           {Op::add, "sum", 40, {x, x + 4}}});
  }
  return graph;
}

TEST(Plan, NoValueIsOverwrittenBeforeItsLastReader) {
  const Graph graph = residual_chain(4);
  const int count = static_cast<int>(graph.nodes.size());
  const Plan plan = make_plan(graph, {0, count});
  for (int reader = 0; reader < count - 1; ++reader) {
    for (const int input : graph.nodes[reader].inputs) {
      for (int later = input + 1; later <= reader; ++later) {
        const std::size_t a = plan.values[input].offset;
        const std::size_t b = plan.values[later].offset;
        EXPECT_TRUE(a + graph.nodes[input].width <= b || b + graph.nodes[later].width <= a)
            << input << ", " << later;
      }
    }
  }
}

TEST(Plan, MemoryDoesNotGrowWithDepth) {
  EXPECT_EQ(make_plan(residual_chain(40), {0, 201}).floats_per_token,
            make_plan(residual_chain(8), {0, 41}).floats_per_token);
}

}  // namespace
}  // namespace assay
