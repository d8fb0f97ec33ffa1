#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "assay/exporters/checkpoint/checkpoint.h"
#include "assay/runtime/program/program.h"
#include "assay/runtime/progress.h"

namespace assay {

/// A block or a value, and a figure for it.
struct Culprit {
  std::string name;
  double figure = 0;
};

/// How a program compares with its float model on one sequence.
struct CheckReport {
  int tokens = 0;
  double kl = 0;  ///< NaN when the program's logits are not finite.
  double top1 = 0;

  /// Of the activations with a static range, the share that lay outside it. Nothing when there are none.
  std::optional<double> clipped;

  /// The values that were clipped at all, with the share of each, most first.
  std::vector<Culprit> most_clipped;

  /// Every block, with how much the relative error of the residual stream or logits grew in it, most first.
  std::vector<Culprit> worst_blocks;
};

/// Runs the program on the CPU beside the checkpoint that it was exported from, one block at a time, so
/// memory does not follow the layer count. There must be at least one token.
CheckReport check_program(const Program& program, const Checkpoint& checkpoint, std::span<const Token> tokens,
                          int threads = 0, const Progress& progress = {});

/// The KL divergence that only a broken program with this recipe exceeds. It is infinite for weights of
/// fewer than 4 bits, which can ruin a small model with nothing broken.
double kl_limit(const Manifest& manifest);

/// Why the program should not be shipped, naming the block at fault; nothing when it passes.
std::optional<std::string> fault_of(const CheckReport& report, const Manifest& manifest);

}  // namespace assay
