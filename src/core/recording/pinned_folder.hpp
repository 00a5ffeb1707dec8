// A run's folder, held by a descriptor. What is written through it stays in that folder, even if
// another run takes its name meanwhile.
#pragma once

#include <functional>

#include "base/fd.hpp"
#include "recording/run_paths.hpp"

namespace trainprof::recording {

class PinnedFolder {
 public:
  explicit PinnedFolder(RunPaths named);

  const RunPaths& named() const { return named_; }
  // Valid while this lives, and only in this process. Without /proc they are the named ones.
  const RunPaths& paths() const { return pinned_; }
  // Of a file under named().root.
  std::filesystem::path path_of(const std::filesystem::path& file) const;
  // Calls `writer` with paths(). An Error that it throws names the folder as the user knows it.
  void write(const std::function<void(const RunPaths&)>& writer) const;

 private:
  RunPaths named_;
  base::Fd root_;
  RunPaths pinned_;
};

}  // namespace trainprof::recording
