#include "assay/exporters/checkpoint/implied_tensors.h"

#include "assay/exporters/model/decoder.h"

namespace assay {

std::vector<ImpliedTensor> implied_tensors(const ModelConfig& config) {
  std::vector<ImpliedTensor> implied;
  for (const Tensor& tensor : build_decoder(config).tensors) {
    if (!tensor.name.starts_with("model.") && !tensor.name.starts_with("lm_head.")) continue;
    implied.push_back(
        {tensor.name, tensor.rows == 1 ? Shape{tensor.columns} : Shape{tensor.rows, tensor.columns}});
  }
  return implied;
}

}  // namespace assay
