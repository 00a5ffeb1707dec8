// Parses the kernel's text about processes, cgroups and the host.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trainprof::sampler {

// Empty if it cannot be read. No descriptor is kept: readings are too rare to be worth one.
std::string host_text(const std::string& path);

// Removes what comes before the first `separator` from `text`, with that, and returns it.
std::string_view take_until(std::string_view& text, char separator);

// The number that `text` begins with, after any blanks. Nothing for "max" or "-1".
std::optional<std::int64_t> leading_number(std::string_view text);

// The number on the line whose first word is `key`.
std::optional<std::int64_t> number_named(std::string_view text, std::string_view key);

// A short number that stands for `bytes`.
std::int64_t id_of(std::string_view bytes);

}  // namespace trainprof::sampler
