#pragma once

#include <string>
#include <utility>
#include <vector>

#include "assay/harness/protocol/messages.h"
#include "assay/harness/run/inputs.h"
#include "assay/results/record.h"

namespace assay {

/// Whether a reply has a row of log-probabilities and a best id for each row of `ids`.
bool answers(const Reply& reply, const std::vector<std::vector<Token>>& ids);

/// Perplexity, kl and top1, each with one sample a window. `scored` must answer the reference's ids.
///
/// KL is taken over each position's likeliest ids and one lump for the rest, so it is a lower bound on the KL
/// over the whole vocabulary.
std::vector<Measurement> score_windows(const Inputs& inputs, const Reply& reference, const Reply& scored);

/// The tokens whose activations are sketched.
Request sketch_request(const Inputs& inputs);

/// For each block that both sketched, in order, the size of the difference relative to the reference's size.
std::vector<std::pair<std::string, double>> block_errors(const std::vector<Sketch>& reference,
                                                         const std::vector<Sketch>& program);

}  // namespace assay
