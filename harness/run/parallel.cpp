#include "assay/harness/run/parallel.h"

#include <future>
#include <vector>

namespace assay {

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  if (count == 1) return work(0);
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (std::size_t index = 0; index < count; ++index)
    threads.push_back(std::async(std::launch::async, work, index));
  for (const std::future<void>& thread : threads) thread.wait();
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace assay
