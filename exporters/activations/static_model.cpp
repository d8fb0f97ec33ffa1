#include "assay/exporters/activations/static_model.h"

#include "assay/exporters/activations/quantize_steps.h"
#include "assay/exporters/transforms/transforms.h"

namespace assay {

StaticModel::StaticModel(const Checkpoint& checkpoint, const ExportOptions& options)
    : checkpoint_(transform_for(options.recipe, checkpoint, *options.calibration)),
      calibration_(*options.calibration),
      options_(options) {
  RangeObserver observer(*checkpoint_, options.recipe);
  CalibrationOptions pass{.threads = options.threads};
  pass.watch = [&](int position, int node, Rows value) { observer.see(position, node, value); };
  if (options.progress)
    pass.progress = [&](std::string_view, double done) { options.progress("find ranges", done); };
  calibration_.values = observe_channels(*checkpoint_, calibration_.sequences, pass);
  ranges_ = observer.ranges(options.threads);
  options_.calibration = &calibration_;
}

Manifest StaticModel::with_quantize_steps(Manifest planned) const {
  add_quantize_steps(planned.graph, planned.recipe, ranges_);
  return planned;
}

}  // namespace assay
