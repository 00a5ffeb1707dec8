#include "exporters/spill.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "base/error.hpp"

namespace trainprof::exporters {

void ScratchFile::append(std::span<const std::byte> bytes) {
  if (!file_) {
    std::string path = folder_ / ".trainprof-sort-XXXXXX";
    file_ = base::Fd(::mkostemp(path.data(), O_CLOEXEC));
    if (file_) ::unlink(path.c_str());
  }
  if (!file_ ||
      !base::write_all(file_.get(), {reinterpret_cast<const char*>(bytes.data()), bytes.size()})) {
    throw base::Error("cannot sort events in {}: {}; export to a folder with more room",
                      folder_.string(), base::describe_errno());
  }
}

void ScratchFile::read(std::span<std::byte> into, std::uint64_t offset) const {
  const std::span<char> characters(reinterpret_cast<char*>(into.data()), into.size());
  if (base::read_at(file_.get(), characters, offset) != into.size()) {
    throw base::Error("cannot read sorted events back from {}: {}", folder_.string(),
                      base::describe_errno());
  }
}

}  // namespace trainprof::exporters
