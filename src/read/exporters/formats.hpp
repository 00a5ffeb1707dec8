// The export formats. An earlier export is recognised by how its file begins.
#pragma once

#include <memory>

#include "exporters/event.hpp"
#include "exporters/output_file.hpp"

namespace trainprof::exporters {

enum class Format : std::uint8_t { perfetto, json, json_gzip, sqlite, pprof, folded };

// The others are timelines.
inline bool is_of_stacks(Format format) { return format >= Format::pprof; }

inline constexpr int export_version = 1;
inline constexpr std::string_view export_mark = "trainprof export";
inline constexpr std::int32_t sqlite_application_id = 0x54505246;  // TPRF

// By the file's extension. Throws Error.
Format format_of(const std::filesystem::path& output);

// Throws Error if writing `output` would replace a file of `inputs`, which are files and folders.
// An earlier export in such a folder may be replaced.
void check_output(const std::filesystem::path& output, std::span<const std::string> inputs);

// `origin_wall_ns` is the Unix time of the events' zero.
std::unique_ptr<Writer> make_perfetto_writer(OutputFile& file, std::int64_t origin_wall_ns);
std::unique_ptr<Writer> make_json_writer(OutputFile& file, std::int64_t origin_wall_ns,
                                         bool is_compressed);
std::unique_ptr<Writer> make_sqlite_writer(OutputFile& file, std::int64_t origin_wall_ns);

// The same for any command's output, which `flag` names.
void check_replaceable(const std::filesystem::path& output, std::span<const std::string> inputs,
                       std::string_view flag,
                       bool (*is_earlier_output)(const std::filesystem::path&));

}  // namespace trainprof::exporters
