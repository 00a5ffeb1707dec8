#include "cli/page_output.hpp"

#include "base/error.hpp"
#include "cli/inputs.hpp"
#include "exporters/formats.hpp"
#include "page/document.hpp"

namespace trainprof::cli {

void check_html(const Invocation& call) {
  if (!call.html) return;
  if (call.html->empty() || *call.html == "-")
    throw base::Error("--html needs a file's name, such as report.html");
  const auto place_of = [](const std::string& file) {
    std::error_code ignored;
    return std::filesystem::absolute(file, ignored).lexically_normal();
  };
  if (call.csv && place_of(*call.csv) == place_of(*call.html))
    throw base::Error("--csv and --html both name {}; give each its own file", *call.html);
  exporters::check_replaceable(*call.html, with_their_runs(call.paths), "--html", page::is_page);
}

}  // namespace trainprof::cli
