// What trainprof knows of `nsys profile`'s command line, so that a command can be carried over.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainprof::config {

// The values of -t, in nsys's spelling and each once. Throws Error.
std::vector<std::string> parse_trace(std::string_view text);

const std::vector<std::string>& sample_names();
std::string parse_sample(std::string_view text);

// For a flag that is not ours. True if it is nsys's and asks for what trainprof does anyway, false
// if it is not nsys's either. Otherwise throws an Error that says how to pass it on.
bool accept_nsys_option(std::string_view flag, std::string_view value);

}  // namespace trainprof::config
