#pragma once

#include <cstddef>
#include <functional>

namespace assay {

/// Calls `work` with each number below `count`, each on a thread of its own unless there is only one. Waits
/// for all of them, and then throws the first one's exception, if any threw.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace assay
