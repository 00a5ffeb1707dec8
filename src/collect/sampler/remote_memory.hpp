// Reads another process's memory. The process is neither stopped nor signalled, so any value can be
// stale. A read can block while the process is stuck in the kernel.
#pragma once

#include <sys/types.h>

#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "base/fd.hpp"

namespace trainprof::sampler {

using Address = std::uint64_t;

// Laid out as an iovec.
struct Range {
  Address begin = 0;
  std::size_t size = 0;
};

template <typename T = Address>
T load(const char* bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  // Copies the ranges one after another, in one system call, and returns the number of bytes. It
  // stops at the first that cannot be read.
  std::size_t read(std::span<const Range> ranges, std::span<char> into);

  // Zero where nothing can be read.
  template <typename T = Address>
  T read(Address base, std::uint64_t offset) {
    T value{};
    const Range range{base + offset, sizeof value};
    if (base != 0) read({&range, 1}, {reinterpret_cast<char*>(&value), sizeof value});
    return value;
  }
  std::string read_bytes(Address address, std::size_t size);

  pid_t pid() const { return pid_; }
  bool is_forbidden() const { return is_forbidden_; }

 private:
  pid_t pid_;
  base::Fd file_;  // where a container forbids process_vm_readv
  bool is_forbidden_ = false;
};

// Blocks of a process's memory, most of which are read at once because they were needed last time.
class MemorySnapshot {
 public:
  // `blocks` is replaced by those that are then used. `block_bytes` is a power of two up to a page.
  void take(RemoteMemory& memory, std::size_t block_bytes, std::vector<Address>& blocks);

  // Valid until the next call. Null if it cannot be read. `size` is at most a block's.
  const char* at(Address address, std::size_t size);

 private:
  struct Block {
    Address begin;
    bool is_used;
  };
  std::optional<std::size_t> offset_of(Address block);
  void make_room(std::size_t blocks);

  RemoteMemory* memory_ = nullptr;
  std::size_t block_bytes_ = 0;
  std::vector<Address>* used_ = nullptr;
  std::vector<Block> blocks_;  // in the order of `bytes_`
  std::size_t latest_ = 0;
  std::vector<Range> ranges_;
  std::string bytes_;
  std::string joined_;
};

}  // namespace trainprof::sampler
