#pragma once

#include "assay/backends/cpu/kernels.h"
#include "assay/exporters/quantization/encoded_weights.h"

namespace assay {

/// Kernels for a float model, whose linears round weights and inputs to int16. That is about as exact as
/// fp16, and takes two thirds of fp32's time. They read each matrix from `inputs`. The pool must outlive
/// them.
std::unique_ptr<Kernels> int16_kernels(EncodedWeights::Inputs inputs, ThreadPool& pool);

}  // namespace assay
