#include "sampler/proc_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <charconv>

namespace trainprof::sampler {
namespace {

// A new descriptor has the lowest free number, so that tells how many are in use.
bool may_keep(const base::Fd& newest) {
  constexpr rlim_t parts = 8;
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(newest.get()) < limit.rlim_cur / parts;
}

}  // namespace

std::string_view ProcFile::read(std::span<char> buffer) {
  base::Fd opened(file_ ? -1 : ::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_ && !opened) return {};
  const ssize_t size = ::pread((file_ ? file_ : opened).get(), buffer.data(), buffer.size(), 0);
  if (size < 0) return {};
  if (opened && may_keep(opened)) file_ = std::move(opened);
  return {buffer.data(), static_cast<std::size_t>(size)};
}

std::uint64_t take_number(std::string_view& text, int base) {
  constexpr std::string_view blanks = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  std::string_view word = text.substr(0, text.find_first_of(blanks));
  text.remove_prefix(word.size());
  if (word.starts_with("0x")) word.remove_prefix(2);
  std::uint64_t number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number, base);
  return number;
}

}  // namespace trainprof::sampler
