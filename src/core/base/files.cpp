#include "base/files.hpp"

#include <fcntl.h>

#include <array>
#include <fstream>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace trainprof::base {

std::optional<std::string> read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  // A stream's descriptor would pass to a program that another thread starts meanwhile.
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 16384> chunk;
  while (text.size() < max_bytes) {
    const ssize_t size =
        ::read(file.get(), chunk.data(), std::min(chunk.size(), max_bytes - text.size()));
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) break;
    text.append(chunk.data(), static_cast<std::size_t>(size));
  }
  return text;
}

void replace_file(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write) {
  const std::string partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  if (file) {
    write(file);
    file.close();
  }
  if (file && ::rename(partial.c_str(), path.c_str()) == 0) return;
  const int failure = errno;
  ::unlink(partial.c_str());
  throw Error("cannot write {}: {}", path.string(), describe_errno(failure));
}

bool try_lock(int fd) {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  return ::fcntl(fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool is_locked(const std::filesystem::path& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct flock lock {
    .l_type = F_RDLCK, .l_whence = SEEK_SET
  };
  return file && ::fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Fd anonymous_file() {
  std::string path = temporary_folder() + "/trainprof-XXXXXX";
  Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (file) ::unlink(path.c_str());
  return file;
}

ScratchFolder::ScratchFolder(std::string_view stem, const std::filesystem::path& parent) {
  std::string path = std::filesystem::absolute(parent) / fmt::format("{}-XXXXXX", stem);
  if (::mkdtemp(path.data()) == nullptr) {
    throw Error("cannot write to {}: {}; set TMPDIR to a folder with free space", parent.string(),
                describe_errno());
  }
  path_ = path;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace trainprof::base
