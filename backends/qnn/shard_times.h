#pragma once

#include <map>
#include <span>
#include <string>

namespace assay::qnn {

/// The metrics of shards that took these milliseconds: shard_1_ms and so on, slowest_shard_ms, and
/// late_shards, the number past the polling window. An emulator's times say nothing of that, so it has none.
std::map<std::string, double> shard_metrics(std::span<const double> milliseconds, bool is_emulated);

}  // namespace assay::qnn
