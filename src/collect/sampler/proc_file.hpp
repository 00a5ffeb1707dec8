// A short file under /proc or /sys that is read again and again.
#pragma once

#include <span>
#include <string>

#include "base/fd.hpp"

namespace trainprof::sampler {

// It stays open, which makes a read several times cheaper, unless descriptors are scarce: the
// agent needs them for the job's processes.
class ProcFile {
 public:
  ProcFile() = default;
  explicit ProcFile(std::string path) : path_(std::move(path)) {}

  // As much of its start as fits `buffer`. Empty on failure, with errno set.
  std::string_view read(std::span<char> buffer);

 private:
  std::string path_;
  base::Fd file_;
};

// Removes the first word from `text`, and returns it as a number; 0 if it is none.
std::uint64_t take_number(std::string_view& text, int base = 10);

}  // namespace trainprof::sampler
