#include "sampler/remote_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/uio.h>

#include <algorithm>

namespace trainprof::sampler {

static_assert(sizeof(Range) == sizeof(iovec) && offsetof(Range, size) == offsetof(iovec, iov_len));

std::size_t RemoteMemory::read(std::span<const Range> ranges, std::span<char> into) {
  if (is_forbidden_) return 0;
  if (!file_) {
    const iovec local{into.data(), into.size()};
    const ssize_t size = ::process_vm_readv(
        pid_, &local, 1, reinterpret_cast<const iovec*>(ranges.data()), ranges.size(), 0);
    if (size >= 0) return static_cast<std::size_t>(size);
    if (errno != EPERM && errno != ENOSYS) return 0;
    file_ = base::Fd(::open(fmt::format("/proc/{}/mem", pid_).c_str(), O_RDONLY | O_CLOEXEC));
    is_forbidden_ = !file_ && (errno == EACCES || errno == EPERM);
  }
  std::size_t total = 0;
  for (const Range& range : ranges) {
    const std::size_t size =
        base::read_at(file_.get(), into.subspan(total, range.size), range.begin);
    total += size;
    if (size < range.size) break;
  }
  return total;
}

std::string RemoteMemory::read_bytes(Address address, std::size_t size) {
  std::string bytes(size, 0);
  const Range range{address, size};
  bytes.resize(read({&range, 1}, bytes));
  return bytes;
}

void MemorySnapshot::make_room(std::size_t blocks) {
  if (bytes_.size() < blocks * block_bytes_) bytes_.resize(blocks * block_bytes_);
}

void MemorySnapshot::take(RemoteMemory& memory, std::size_t block_bytes,
                          std::vector<Address>& blocks) {
  constexpr std::size_t max_prefetched = 256;
  memory_ = &memory;
  block_bytes_ = block_bytes;
  used_ = &blocks;
  blocks.resize(std::min(blocks.size(), max_prefetched));
  ranges_.clear();
  for (const Address block : blocks) ranges_.push_back({block, block_bytes});
  make_room(blocks.size());
  const std::size_t size =
      blocks.empty() ? 0 : memory.read(ranges_, {bytes_.data(), blocks.size() * block_bytes});
  blocks_.clear();
  for (std::size_t index = 0; index < size / block_bytes; ++index)
    blocks_.push_back({blocks[index], false});
  blocks.clear();
  latest_ = 0;
}

std::optional<std::size_t> MemorySnapshot::offset_of(Address block) {
  if (latest_ >= blocks_.size() || blocks_[latest_].begin != block) {
    latest_ = static_cast<std::size_t>(std::ranges::find(blocks_, block, &Block::begin) -
                                       blocks_.begin());
  }
  if (latest_ == blocks_.size()) {
    make_room(latest_ + 1);
    const Range range{block, block_bytes_};
    if (memory_->read({&range, 1}, {&bytes_[latest_ * block_bytes_], block_bytes_}) < block_bytes_)
      return std::nullopt;
    blocks_.push_back({block, false});
  }
  if (!std::exchange(blocks_[latest_].is_used, true)) used_->push_back(block);
  return latest_ * block_bytes_;
}

const char* MemorySnapshot::at(Address address, std::size_t size) {
  const std::size_t within = address & (block_bytes_ - 1);
  const auto first = offset_of(address - within);
  if (!first) return nullptr;
  if (within + size <= block_bytes_) return &bytes_[*first + within];
  const auto second = offset_of(address - within + block_bytes_);
  if (!second) return nullptr;
  joined_.assign(bytes_, *first + within, block_bytes_ - within);
  return joined_.append(bytes_, *second, size - joined_.size()).data();
}

}  // namespace trainprof::sampler
