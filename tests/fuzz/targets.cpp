#include "targets.hpp"

#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/finder.hpp>
#include <boost/algorithm/string/iter_find.hpp>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "analysis/analyse.hpp"
#include "base/files.hpp"
#include "report/json.hpp"
#include "report/terminal.hpp"

namespace trainprof::fuzz {

namespace fs = std::filesystem;

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  return boost::iter_split(parts, text, boost::first_finder(separator));
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> files(fs::directory_iterator(folder, absent), {});
  std::ranges::sort(files);
  return files;
}

std::string contents(const fs::path& file) { return base::read_file(file, 1 << 20).value(); }

const fs::path& empty_folder() {
  static const struct Folder {
    fs::path path = fs::temp_directory_path() / ("trainprof-fuzz-" + std::to_string(::getpid()));
    ~Folder() { fs::remove_all(path); }
  } folder;
  fs::remove_all(folder.path);
  fs::create_directory(folder.path);
  return folder.path;
}

void write(const fs::path& file, std::string_view bytes) {
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary | std::ios::app) << bytes;
}

void report_on(const model::RecordedJob& run) {
  const analysis::Result result = analysis::analyse(run);
  std::ostringstream json;
  report::write_json(json, result);
  require(nlohmann::json::accept(json.str()), "the report is JSON");
  require(report::terminal_summary(result, {}).find('\x1b') == std::string::npos,
          "no escape reaches the terminal");
}

}  // namespace trainprof::fuzz
