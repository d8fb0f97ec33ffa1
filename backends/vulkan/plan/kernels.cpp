#include "assay/backends/vulkan/plan/kernels.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "assay/runtime/program/layout.h"

namespace assay::vulkan {
namespace {

constexpr std::uint32_t plain_threads = 64;
constexpr std::uint32_t wide_threads = 256;
constexpr std::uint32_t tile_teams = 16;

struct LinearArguments {
  MatrixArguments matrix;
  std::uint32_t columns, units;
  LinearWork work;
};

struct HeadsArguments {
  View turns;
  std::array<HeadsPart, 3> parts;
};

template <class Arguments>
Dispatch make_dispatch(Op op, const Kernel& kernel, const Arguments& arguments,
                       std::array<std::uint32_t, 3> groups) {
  Dispatch dispatch{op, kernel, groups};
  dispatch.kernel.local_size = kernel.threads;
  static_assert(sizeof arguments <= sizeof dispatch.arguments);
  std::memcpy(dispatch.arguments.data(), &arguments, sizeof arguments);
  return dispatch;
}

Kernel kernel_for(Shader shader, HeadFormat format = {}) {
  return {.shader = shader,
          .threads = plain_threads,
          .cache_type = format.cache_type,
          .head_quads = format.quads};
}

Kernel with_scheme(Kernel kernel, const Scheme& scheme) {
  kernel.bits = scheme.bits;
  kernel.symmetric = scheme.symmetric;
  kernel.float_type = static_cast<std::uint32_t>(scheme.float_type);
  return kernel;
}

// The wide shapes were chosen by sweeps on an H100.
void shape_matvec(Kernel& kernel, std::uint32_t units, int columns, const Limits& limits) {
  // With 8 quads, a small model's step took a quarter longer.
  kernel.quads = 2;
  kernel.lanes = 4;
  if (!limits.wide) return;
  // Each further round of a thread's loop waits for memory again, so a row gets as many threads as it can
  // use, until there are enough to fill the GPU. Half or twice as many cost a large model 6%.
  constexpr std::uint32_t enough_threads = 1 << 17;
  kernel.threads = wide_threads;
  const std::uint32_t slices =
      std::min(std::bit_ceil(divide_up(columns, 4 * kernel.quads)), std::bit_floor(enough_threads / units));
  kernel.lanes = kernel.threads / std::clamp(slices, 16U, kernel.threads);
}

void shape_matmul(Kernel& kernel, std::uint32_t units, std::uint32_t tokens, const Limits& limits) {
  // 64 rows by 64 tokens by 32 columns fill 16 KiB.
  kernel.lanes = 8;
  kernel.threads = tile_teams * kernel.lanes;
  kernel.tokens = 4;
  kernel.quads = 8;
  if (!limits.matrix_units) return;
  // The largest tile that leaves enough workgroups. Larger ones took up to 60% longer.
  constexpr std::uint32_t enough_groups = 192;
  const auto groups = [&] {
    return divide_up(units, kernel.lanes) * divide_up(tokens, tile_teams * kernel.tokens);
  };
  kernel.shader = Shader::matmul_fp16;
  kernel.quads = 16;
  kernel.tokens = 8;
  while (kernel.tokens > 2 && groups() < enough_groups) kernel.tokens /= 2;
}

std::uint32_t largest_divisor(std::uint32_t number, std::uint32_t at_most) {
  while (number % at_most != 0) --at_most;
  return at_most;
}

}  // namespace

MatrixArguments::MatrixArguments(const Tensor& tensor, std::uint32_t first_word)
    : start(first_word),
      panel_words(PanelLayout(tensor).panel_bytes / word_bytes),
      group_shift(std::bit_width(static_cast<unsigned>(PanelLayout(tensor).group_chunks - 1))) {}

Dispatch embedding_dispatch(const Scheme& scheme, const EmbeddingArguments& arguments, int tokens) {
  return make_dispatch(Op::embedding, with_scheme(kernel_for(Shader::embedding), scheme), arguments,
                       {divide_up(arguments.quads, plain_threads), static_cast<std::uint32_t>(tokens), 1});
}

Dispatch norm_dispatch(const NormArguments& arguments, int runs, int tokens) {
  Kernel kernel = kernel_for(Shader::norm);
  kernel.ragged = true;
  return make_dispatch(Op::rms_norm, kernel, arguments,
                       {static_cast<std::uint32_t>(runs), static_cast<std::uint32_t>(tokens), 1});
}

Dispatch elementwise_dispatch(const ElementwiseArguments& arguments, int tokens) {
  return make_dispatch(arguments.gated != 0 ? Op::swiglu : Op::add, kernel_for(Shader::elementwise),
                       arguments,
                       {divide_up(arguments.quads, plain_threads), static_cast<std::uint32_t>(tokens), 1});
}

Dispatch heads_dispatch(HeadFormat format, View turns, std::span<const HeadsPart> parts, int tokens) {
  HeadsArguments arguments{turns};
  std::ranges::copy(parts, arguments.parts.begin());
  const std::uint32_t heads = std::ranges::max(parts, {}, &HeadsPart::heads).heads;
  return make_dispatch(Op::rope, kernel_for(Shader::heads, format), arguments,
                       {divide_up(heads * format.quads, plain_threads), static_cast<std::uint32_t>(tokens),
                        static_cast<std::uint32_t>(parts.size())});
}

Dispatch merge_dispatch(HeadFormat format, const MergeArguments& arguments, int splits, int tokens) {
  Kernel kernel = kernel_for(Shader::merge, {.quads = format.quads});
  kernel.splits = splits;
  return make_dispatch(
      Op::attention, kernel, arguments,
      {divide_up(arguments.heads * format.quads, plain_threads), static_cast<std::uint32_t>(tokens), 1});
}

Dispatch linear_dispatch(const Tensor& tensor, std::uint32_t first_word, int rows, const LinearWork& work,
                         HeadFormat format, const Limits& limits) {
  const bool tiled = work.tokens > few_tokens;
  const bool rotated = work.ending == Ending::rotated;
  Kernel kernel = with_scheme(
      kernel_for(tiled ? Shader::matmul : Shader::matvec, rotated ? format : HeadFormat{}), tensor.scheme);
  kernel.ragged = tensor.columns % PanelLayout::chunk_columns != 0;
  kernel.normalize = work.gain != none;
  kernel.biased = work.bias != none;
  kernel.sides = tiled || rotated || work.ending == Ending::gated ? 2 : 1;
  const std::uint32_t units = rows / (4 * kernel.sides);
  if (tiled) {
    shape_matmul(kernel, units, work.tokens, limits);
  } else {
    shape_matvec(kernel, units, tensor.columns, limits);
  }
  const LinearArguments arguments{
      {tensor, first_word}, static_cast<std::uint32_t>(tensor.columns), units, work};
  return make_dispatch(
      Op::linear, kernel, arguments,
      {divide_up(units, kernel.lanes), divide_up(work.tokens, tiled ? tile_teams * kernel.tokens : 1), 1});
}

int attention_splits(int tokens, int reach) {
  // Many tokens fill a GPU by themselves. They are split only so that no invocation loops for long: llvmpipe
  // silently stops at 65,535 iterations, and phones reset a GPU that seems stuck.
  if (tokens > few_tokens) return static_cast<int>(divide_up(reach, 16384));
  // Merging takes about as long as attending to 300 positions, and more than 16 parts gained nothing.
  return reach <= 256 ? 1 : std::min(reach / 128, 16);
}

Dispatch attention_dispatch(HeadFormat format, const AttentionArguments& arguments, int splits,
                            const Limits& limits) {
  const bool tiled = arguments.tokens > few_tokens;
  Kernel kernel = kernel_for(Shader::attention, format);
  // The widest head needs a thread for each quad.
  kernel.threads = limits.wide && !tiled ? wide_threads : largest_head / 4;
  kernel.quads = largest_divisor(format.quads, tiled ? 4 : 8);
  kernel.tokens = tiled ? 4 : 1;
  return make_dispatch(Op::attention, kernel, arguments,
                       {arguments.group * arguments.kv_heads, divide_up(arguments.tokens, kernel.tokens),
                        static_cast<std::uint32_t>(splits)});
}

}  // namespace assay::vulkan
