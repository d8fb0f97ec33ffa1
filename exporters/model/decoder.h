#pragma once

#include <string_view>
#include <vector>

#include "assay/exporters/checkpoint/model_config.h"
#include "assay/runtime/program/graph.h"

namespace assay {

/// The one tensor that is computed from the settings, by rope_frequencies(), and not read from a checkpoint.
constexpr std::string_view rope_tensor = "rope.frequencies";

/// The model as a graph of fp32 tensors, named as in a checkpoint. Its blocks are the embedding, each layer,
/// and the head.
Graph build_decoder(const ModelConfig& config);

/// Radians a position, for each pair of a head's channels.
std::vector<float> rope_frequencies(const ModelConfig& config);

}  // namespace assay
