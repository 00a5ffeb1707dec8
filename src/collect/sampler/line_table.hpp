// Finds an instruction's line in a code object's table, whose format changed in 3.10 and in 3.11.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace trainprof::sampler {

// `offset` is in bytes of bytecode. `table` need not be valid.
std::optional<int> python_line(std::uint32_t minor, std::string_view table, int first_line,
                               std::int64_t offset);

}  // namespace trainprof::sampler
