// A private folder under TMPDIR, removed with all that it holds.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "base/error.hpp"
#include "base/variables.hpp"

namespace trainprof::importers {

class Scratch {
 public:
  explicit Scratch(const std::string& parent = base::temporary_folder()) {
    std::string pattern = parent + "/trainprof-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) {
      throw base::Error("cannot write to {}: {}; set TMPDIR to a folder with free space", parent,
                        base::describe_errno());
    }
    path_ = std::filesystem::absolute(pattern);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace trainprof::importers
