// Calibration::save and load, which let one worker's pass serve other workers' exports. The file is a cache.
#include <nlohmann/json.hpp>

#include "assay/exporters/calibration/calibration.h"
#include "assay/runtime/error.h"
#include "assay/runtime/platform/file.h"

namespace assay {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChannelStatistics, mean_square, max_abs, later_max_abs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Calibration, values, sequences, tokens, tokens_hash, source)

void Calibration::save(const std::filesystem::path& path) const {
  std::string bytes;
  nlohmann::json::to_cbor(*this, bytes);
  write_file(path, bytes);
}

Calibration Calibration::load(const std::filesystem::path& path) {
  try {
    return nlohmann::json::from_cbor(read_file(path)).get<Calibration>();
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: not a calibration: {}", path.string(), error.what());
  }
}

}  // namespace assay
