#include "recording/pinned_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.hpp"

namespace trainprof::recording {

PinnedFolder::PinnedFolder(RunPaths named)
    : named_(std::move(named)),
      root_(::open(named_.root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)),
      pinned_{fmt::format("/proc/self/fd/{}", root_.get()), named_.part} {
  // If the folder is missing, the paths lead nowhere, also once another has its name.
  if (::access("/proc/self/fd", F_OK) != 0) pinned_ = named_;
}

std::filesystem::path PinnedFolder::path_of(const std::filesystem::path& file) const {
  return pinned_.root / file.lexically_relative(named_.root);
}

void PinnedFolder::write(const std::function<void(const RunPaths&)>& writer) const {
  try {
    writer(pinned_);
  } catch (const base::Error& error) {
    std::string text = error.what();
    const std::string prefix = pinned_.root / "";
    if (const std::size_t at = text.find(prefix); at != std::string::npos)
      text.replace(at, prefix.size(), named_.root / "");
    throw base::Error("{}", text);
  }
}

}  // namespace trainprof::recording
