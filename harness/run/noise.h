#pragma once

namespace assay {

/// How much decode speed varies on this machine just now, as standard deviations relative to the mean.
struct Noise {
  double between_slices = 0;    ///< Within one process.
  double between_launches = 0;  ///< Of fresh processes' medians.
};

/// Times the bundled model for about a second, through the same worker as any cell. Throws std::runtime_error
/// when that fails.
Noise measure_noise();

}  // namespace assay
