#pragma once

#include <string>

#include "assay/backends/qnn/npu_graph.h"
#include "assay/backends/qnn/weight_file.h"

namespace assay::qnn {

/// The bytes of an ONNX model in QDQ form, in which each step dequantizes its operands and quantizes its
/// result. Qualcomm's plugin makes one integer operation of each such group.
std::string to_onnx(const NpuGraph& graph, const WeightFile& weights);

}  // namespace assay::qnn
