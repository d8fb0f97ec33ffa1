#include "assay/backends/qnn/call.h"

#include <algorithm>

#include "assay/runtime/number.h"

namespace assay::qnn {

std::vector<Call> calls_of(const Recipe& recipe) {
  constexpr int longest_block = 4096;
  const int context = recipe.max_context;
  if (recipe.kv == KvMode::off) return {{"prefill", context, 0}};
  std::vector<Call> calls{{"decode", 1, context}};
  if (recipe.hybrid) {
    const int block = parse_number("prefill_ar_len", recipe.option("prefill_ar_len"), 2, longest_block);
    calls.push_back({"prefill", std::min(block, context), context});
  }
  return calls;
}

bool shares_weights(const Recipe& recipe) { return recipe.hybrid && recipe.option("weight_sharing") == "on"; }

}  // namespace assay::qnn
