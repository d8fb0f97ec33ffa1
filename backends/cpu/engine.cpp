#include "assay/backends/cpu/engine.h"

#include <algorithm>

#include "assay/backends/cpu/executor.h"
#include "assay/runtime/calls.h"

namespace assay {
namespace {

// Enough rows to amortize reading and unpacking the weights, and few enough that activations stay small.
constexpr int prefill_chunk = 256;

int longest_run(const Recipe& recipe) {
  return recipe.kv == KvMode::off ? recipe.max_context : std::min(recipe.max_seq_len, prefill_chunk);
}

class CpuEngine : public Engine {
 public:
  CpuEngine(const Program& program, int threads, MakeKernels make_kernels)
      : longest_run_(longest_run(program.recipe())),
        pool_(threads),
        kernels_(make_kernels(pool_)),
        executor_(program.graph(), {0, static_cast<int>(program.graph().nodes.size())}, program, *kernels_,
                  {longest_run_, program.recipe().max_context}) {}

  void forward(std::span<const Token> tokens, int position, Rows logits) override {
    for_each_call(static_cast<int>(tokens.size()), longest_run_, logits,
                  [&](int start, int count, Rows wanted) {
                    executor_.run(tokens.subspan(start, count), position + start, wanted);
                  });
  }

  void tap(Tap tap) override { executor_.tap(std::move(tap)); }
  void profile(Profile* profile) override { executor_.profile(profile); }

 private:
  int longest_run_;
  ThreadPool pool_;
  std::unique_ptr<Kernels> kernels_;
  Executor executor_;
};

}  // namespace

std::unique_ptr<Engine> load_on_cpu(const Program& program, int threads, MakeKernels make_kernels) {
  return std::make_unique<CpuEngine>(program, threads, make_kernels);
}

}  // namespace assay
