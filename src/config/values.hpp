// Option values as people type them. Each function throws an Error that says what it expected; the
// caller adds which option that was.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainprof::config {

// true, yes, on, 1 and their opposites, in any case.
bool parse_switch(std::string_view text);
bool is_switch_value(std::string_view text);

int parse_integer(std::string_view text, int min, int max);

// Bytes, or a number with K, M, G or T, each 1024 times the last, and perhaps B or iB.
std::uint64_t parse_size(std::string_view text, std::uint64_t min);

std::string parse_text(std::string_view text, std::size_t max_bytes);

// It names a folder and is part of a socket's path.
std::string parse_session_name(std::string_view text);

}  // namespace trainprof::config
