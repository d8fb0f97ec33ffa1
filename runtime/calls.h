#pragma once

#include <algorithm>

#include "assay/runtime/backend.h"

namespace assay {

/// Cuts `tokens` tokens into calls of at most `longest`, as even as they can be. `last` has a row for each of
/// the final tokens; call(start, count, wanted) is given the part of it that falls in that call.
template <class Call>
void for_each_call(int tokens, int longest, Rows last, Call call) {
  const int first_wanted = tokens - last.count;
  for (int start = 0, calls = (tokens + longest - 1) / longest; calls > 0; --calls) {
    const int end = start + (tokens - start + calls - 1) / calls;
    const int first_row = std::max(start - first_wanted, 0);
    call(start, end - start, last.slice(first_row, std::max(end - first_wanted, 0) - first_row));
    start = end;
  }
}

}  // namespace assay
