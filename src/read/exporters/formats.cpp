#include "exporters/formats.hpp"

#include <zlib.h>

#include <algorithm>

#include "base/error.hpp"
#include "exporters/stack_formats.hpp"

namespace trainprof::exporters {
namespace {

namespace fs = std::filesystem;

bool is_earlier_export(const fs::path& path) {
  std::array<char, 72> head{};
  gzFile file = ::gzopen(path.c_str(), "rbe");  // it also reads what is not compressed
  if (file == nullptr) return false;
  ::gzread(file, head.data(), head.size());
  ::gzclose(file);
  const std::string_view text(head.data(), head.size());
  if (text.starts_with("SQLite format 3")) return text.ends_with("TPRF");
  return text.substr(0, 32).find(export_mark) != std::string_view::npos || begins_as_folded(text);
}

// Links count, in both directions.
bool holds(const fs::path& folder, const fs::path& file) {
  std::error_code failure;
  std::error_code ignored;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         failure);
  for (; !failure && entry != fs::end(entry); entry.increment(failure)) {
    if (fs::equivalent(entry->path(), file, ignored)) return true;
    if (entry->is_symlink(ignored) &&
        fs::equivalent(entry->path(), fs::absolute(file).parent_path(), ignored))
      return true;
  }
  return false;
}

}  // namespace

Format format_of(const fs::path& output) {
  std::string name = output.filename();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name.ends_with(".pftrace")) return Format::perfetto;
  if (name.ends_with(".json")) return Format::json;
  if (name.ends_with(".json.gz")) return Format::json_gzip;
  if (name.ends_with(".sqlite")) return Format::sqlite;
  if (name.ends_with(".pprof")) return Format::pprof;
  if (name.ends_with(".folded")) return Format::folded;
  constexpr std::string_view endings =
      ".pftrace, .json, .json.gz or .sqlite for a timeline, or in .pprof or .folded for stacks";
  if (output.empty()) throw base::Error("name the file to write: -o FILE, ending in {}", endings);
  throw base::Error("cannot tell the format of {}; end its name in {}", output.string(), endings);
}

void check_replaceable(const fs::path& output, std::span<const std::string> inputs,
                       std::string_view flag, bool (*is_earlier_output)(const fs::path&)) {
  std::error_code ignored;
  if (!fs::exists(output, ignored)) return;
  if (!fs::is_regular_file(output, ignored))
    throw base::Error("{} is not a regular file; give {} another name", output.string(), flag);
  const bool is_ours = is_earlier_output(output);
  for (const std::string& input : inputs) {
    if (fs::equivalent(input, output, ignored))
      throw base::Error("{} is an input; give {} another name", output.string(), flag);
    if (!is_ours && holds(input, output)) {
      throw base::Error("{} is part of the input {}; give {} another name", output.string(), input,
                        flag);
    }
  }
}

void check_output(const fs::path& output, std::span<const std::string> inputs) {
  check_replaceable(output, inputs, "-o", is_earlier_export);
}

}  // namespace trainprof::exporters
