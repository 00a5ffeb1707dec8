// Tells telemetry files from others by their beginning alone, since a trace may have gigabytes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainprof::telemetry {

enum class Content : std::uint8_t { telemetry, other_json, not_json };

// `is_whole`: the file has no more than this.
Content content_of(std::string_view beginning, bool is_whole);

struct Files {
  std::vector<std::filesystem::path> to_read;  // with those that should be JSON, and are not
  std::vector<std::filesystem::path> others;
  bool has_folder = false;
};

// The files that `paths` name, or hold. Nothing if none is telemetry, or if a path is a run.
std::optional<Files> find_files(const std::vector<std::string>& paths);

// The number after the last "rank" in a file's name, or in a key.
std::optional<int> rank_in(std::string_view name);

}  // namespace trainprof::telemetry
