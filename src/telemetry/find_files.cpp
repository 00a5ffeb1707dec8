#include "telemetry/find_files.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/files.hpp"
#include "model/identity.hpp"

namespace trainprof::telemetry {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::size_t beginning_bytes = 64 << 10;

// Looks at the keys of the document, or of the entries in it if it is a list or keyed by rank.
class KeyWatcher {
 public:
  bool is_telemetry() const { return has_timers_ || (has_phases_ && has_rank_); }

  bool see(int depth, json::parse_event_t event, const json& parsed) {
    using Event = json::parse_event_t;
    if (event == Event::array_start && depth == 0) entry_depth_ = 2;
    if (event == Event::key && depth <= 2) {
      key_ = parsed.get<std::string>();
      if (depth == 1) entry_depth_ = key_.starts_with("rank") && rank_in(key_) ? 2 : 1;
      has_rank_ = has_rank_ || (depth == entry_depth_ && key_ == "rank");
      has_host_ = has_host_ || (depth == entry_depth_ && key_ == "hostname");
    }
    if (event == Event::object_start && depth == entry_depth_) {
      has_phases_ = has_phases_ || (has_host_ && key_ == "phases");
      has_timers_ = has_timers_ || key_ == "timers" || key_ == "cuda_timers" ||
                    key_ == "measurements" || key_ == "cuda_measurements";
    }
    return true;
  }

 private:
  int entry_depth_ = 1;
  std::string key_;
  bool has_timers_ = false;
  bool has_phases_ = false;  // ours have them early, while their ranges may be many
  bool has_rank_ = false;
  bool has_host_ = false;
};

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (!entry.is_directory(ignored) && !entry.path().filename().native().starts_with('.'))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

bool is_run(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "run.json", ignored) &&
         fs::is_directory(folder / "recording", ignored);
}

}  // namespace

Content content_of(std::string_view beginning, bool is_whole) {
  KeyWatcher watcher;
  bool is_json = true;
  try {
    const json unused =
        json::parse(beginning, [&](int depth, json::parse_event_t event, const json& parsed) {
          return watcher.see(depth, event, parsed);
        });
  } catch (const json::parse_error& error) {
    is_json = !is_whole && error.byte > beginning.size();
  } catch (const json::exception&) {
    is_json = false;
  }
  if (watcher.is_telemetry()) return Content::telemetry;
  return is_json ? Content::other_json : Content::not_json;
}

std::optional<Files> find_files(const std::vector<std::string>& paths) {
  Files files;
  bool has_telemetry = false;
  std::set<fs::path> seen;
  for (const fs::path path : paths) {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(path, ignored);
    if (is_folder && is_run(path)) return std::nullopt;
    files.has_folder = files.has_folder || is_folder;
    for (const fs::path& file : is_folder ? files_in(path) : std::vector{path}) {
      if (!seen.insert(fs::absolute(file, ignored).lexically_normal()).second) continue;
      // Reading a pipe would take its beginning away, or wait for ever.
      const std::string beginning = fs::is_regular_file(file, ignored)
                                        ? base::read_file(file, beginning_bytes).value_or("")
                                        : "";
      const Content content = content_of(beginning, beginning.size() < beginning_bytes);
      has_telemetry = has_telemetry || content == Content::telemetry;
      const bool is_damaged = content == Content::not_json &&
                              (file.extension() == ".json" || !fs::exists(file, ignored));
      (content == Content::telemetry || is_damaged ? files.to_read : files.others).push_back(file);
    }
  }
  return has_telemetry ? std::optional(std::move(files)) : std::nullopt;
}

std::optional<int> rank_in(std::string_view name) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(),
                         [](unsigned char each) { return std::tolower(each); });
  const std::size_t word = lower.rfind("rank");
  if (word == std::string::npos) return std::nullopt;
  const std::size_t digits = std::min(lower.find_first_not_of("-_ .", word + 4), lower.size());
  int rank = 0;
  const auto read = std::from_chars(lower.data() + digits, lower.data() + lower.size(), rank);
  if (read.ec != std::errc{} || rank >= model::max_world_size) return std::nullopt;
  return rank;
}

}  // namespace trainprof::telemetry
