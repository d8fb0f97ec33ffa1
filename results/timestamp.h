#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace assay {

/// Seconds since 1970 in UTC.
using UnixTime = std::int64_t;

UnixTime unix_now();

/// Reads Unix seconds, or ISO 8601 from "2027-01-31" to "2027-01-31T04:05:06.7+01:00"; without a zone, UTC.
/// Throws std::invalid_argument for anything else.
UnixTime parse_time(std::string_view text);

/// "2027-01-31 04:05", in UTC.
std::string format_time(UnixTime time);

/// "2027-01-31T04:05:06Z".
std::string iso_time(UnixTime time);

}  // namespace assay
