#pragma once

#include <functional>
#include <span>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/backend.h"

namespace assay {

/// Multiplies rows of the last norm's output by the float head, some ids at a time, so that memory does not
/// follow the vocabulary. `sink` gets every row's logits for the ids from `first` on, in order of the ids.
void stream_head(const Checkpoint& checkpoint, std::span<const float> inputs, int threads,
                 const std::function<void(Token first, Rows logits)>& sink);

}  // namespace assay
