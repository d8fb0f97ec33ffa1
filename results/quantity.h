#pragma once

#include <cstdint>
#include <string_view>

namespace assay {

/// Reads a value as people write it, and gives it in `unit`: "1.5GiB" or "200 MB" for "B", "250ms" for a unit
/// of time, "98%" for "ratio". A bare number is in `unit` already. Throws std::invalid_argument.
double parse_quantity(std::string_view text, std::string_view unit);

/// The same for a size. One larger than any disk is cut to 2^60, so that sums of them cannot overflow.
std::uint64_t parse_bytes(std::string_view text);

}  // namespace assay
