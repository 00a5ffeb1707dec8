#include "model/code_origin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace trainprof::model {
namespace {

// What follows the last `marker` and the rest of its folder's name; empty if there is none.
std::string_view below(std::string_view file, std::string_view marker) {
  const std::size_t found = file.rfind(marker);
  const std::size_t slash = found == file.npos ? found : file.find('/', found + marker.size());
  return slash == file.npos ? "" : file.substr(slash + 1);
}

std::string_view in_packages(std::string_view file) {
  const std::string_view in_site = below(file, "/site-packages");
  return in_site.empty() ? below(file, "/dist-packages") : in_site;
}

std::string_view in_standard_library(std::string_view file) {
  const std::string_view in_lib = below(file, "/lib/python3.");
  return in_lib.empty() ? below(file, "/lib64/python3.") : in_lib;
}

std::string_view name_of_file(std::string_view file) { return file.substr(file.rfind('/') + 1); }

}  // namespace

CodeOrigin origin_of(std::string_view file) {
  if (file.starts_with('<') || !below(file, "/torchinductor_").empty() ||
      !below(file, "/lib/trainprof/python").empty())
    return CodeOrigin::generated;
  if (const std::string_view path = in_packages(file); !path.empty())
    return path.starts_with("torch/") ? CodeOrigin::pytorch : CodeOrigin::package;
  if (!in_standard_library(file).empty()) return CodeOrigin::standard_library;
  // pip writes such a script for each command of a package.
  const std::string_view name = name_of_file(file);
  const bool is_command = !name.ends_with(".py") && file.ends_with(fmt::format("/bin/{}", name));
  return is_command ? CodeOrigin::generated : CodeOrigin::user;
}

std::string_view short_path(std::string_view file) {
  for (const std::string_view path : {in_packages(file), in_standard_library(file)}) {
    if (!path.empty()) return path;
  }
  const std::string_view name = name_of_file(file);
  if (!name.starts_with("__") || name.size() + 2 > file.size()) return name;
  return file.substr(file.rfind('/', file.size() - name.size() - 2) + 1);
}

std::string describe_line(const Frame& frame) {
  return fmt::format("{}{} in {}", short_path(frame.file),
                     frame.line ? fmt::format(":{}", *frame.line) : "", frame.function);
}

}  // namespace trainprof::model
