// One target for each kind of bytes that our own parsers read. libFuzzer drives them under
// scripts/fuzz, and the unit tests replay their seeds and all that is in findings/.
#pragma once

#include <array>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/job.hpp"

namespace trainprof::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);  // may refuse the input, but lets no exception out for that
  Seeds (*seeds)();
};

extern const Target ring_target, recording_target, control_target, trace_target, options_target;
inline constexpr std::array targets{&ring_target, &recording_target, &control_target, &trace_target,
                                    &options_target};

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

inline const std::filesystem::path source_folder = TRAINPROF_SOURCE_DIR;

std::vector<std::string> split(std::string_view text, std::string_view separator);
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);
std::string contents(const std::filesystem::path& file);

// This process's own, and empty again at each call.
const std::filesystem::path& empty_folder();
void write(const std::filesystem::path& file, std::string_view bytes);

// Whatever a parser lets through must also get through the analysis, and give strict JSON.
void report_on(const model::RecordedJob& run);

}  // namespace trainprof::fuzz
