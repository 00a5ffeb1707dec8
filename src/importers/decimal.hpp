#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace trainprof::importers {

// Reads microseconds such as 1712195495519689.047 or 1.5e3, which a double would round to a
// quarter of a microsecond. Nothing if it is no number, or is beyond 2^61 ns.
std::optional<std::int64_t> microseconds_to_ns(std::string_view text);

}  // namespace trainprof::importers
