// Stands in for export_stages.cpp and reference_stage.cpp in a device's worker, which only runs programs.

#include "assay/harness/worker/model_stages.h"

namespace assay {
namespace {

Unsupported only_runs() { return Unsupported("this worker is built for a device, and only runs programs"); }

}  // namespace

std::unique_ptr<Stage> open_calibration(const ModelJob& /*job*/, Reply& /*reply*/) { throw only_runs(); }
std::unique_ptr<Stage> open_export(const ModelJob& /*job*/, Reply& /*reply*/) { throw only_runs(); }
std::unique_ptr<Stage> open_reference(const ModelJob& /*job*/, Reply& /*reply*/) { throw only_runs(); }

}  // namespace assay
