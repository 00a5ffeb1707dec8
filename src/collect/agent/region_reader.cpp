#include "agent/region_reader.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "agent/probe_listener.hpp"
#include "base/error.hpp"
#include "model/events.hpp"
#include "wire/region.hpp"

namespace trainprof::agent {

RegionReader::RegionReader(base::Fd memory, wire::Layout layout, base::Secrets secrets)
    : memory_(std::move(memory)), secrets_(std::move(secrets)) {
  struct stat status {};
  const int seals = ::fcntl(memory_.get(), F_GET_SEALS);
  if (layout.shrink > wire::Layout::max_shrink || seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      ::fstat(memory_.get(), &status) != 0 ||
      static_cast<std::size_t>(status.st_size) != wire::guard_bytes + layout.size()) {
    throw base::Error("its shared memory did not arrive as described");
  }
  const auto map = [&](std::size_t size) {
    return ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(),
                  wire::guard_bytes);
  };
  // Mapping the rings too saves the descriptor, but counts them in our resident memory.
  std::size_t size = layout.size();
  void* base = is_fd_use_above(memory_share, memory_) ? map(size) : MAP_FAILED;
  if (base != MAP_FAILED) {
    ::madvise(base, size, MADV_DONTDUMP);
    memory_ = {};
  } else {
    size = layout.rings_offset();
    base = map(size);
  }
  if (base == MAP_FAILED)
    throw base::Error("its memory cannot be mapped: {}", base::describe_errno());
  mapping_.reset(base, [size](void* mapped) { ::munmap(mapped, size); });
  region_ = {static_cast<std::byte*>(base), layout};
}

std::uint32_t slots_used(const wire::Region& region) {
  return std::min(region.header().slots_used.load(), region.layout.slots());
}

std::optional<std::string> RegionReader::text_of(wire::NameId id) const {
  if (id >= region_.layout.names() || id > header().names_used.load()) return std::nullopt;
  const wire::NameEntry entry = region_.name(id);
  if (entry.length > wire::max_kernel_name_bytes ||
      std::uint64_t{entry.offset} + entry.length > region_.layout.name_bytes()) {
    return std::nullopt;
  }
  return secrets_.mask_name({region_.text() + entry.offset, entry.length});
}

std::optional<RegionReader::Name> RegionReader::name(wire::NameId id) const {
  if (id == wire::no_name) return Name{std::string(model::pooled_name), ""};
  std::optional<std::string> text = text_of(id);
  if (!text) return std::nullopt;
  const wire::NameId domain_id = region_.name(id).domain;
  std::optional<std::string> domain = domain_id == wire::no_name ? "" : text_of(domain_id);
  if (!domain) return std::nullopt;
  return Name{std::move(*text), std::move(*domain)};
}

bool RegionReader::copy(wire::RingPlace ring, std::uint64_t from,
                        std::span<wire::Word> into) const {
  while (!into.empty()) {
    const std::uint64_t index = from & (ring.words - 1);
    const std::size_t count = std::min<std::uint64_t>(into.size(), ring.words - index);
    const std::span bytes(reinterpret_cast<char*>(into.data()), count * sizeof(wire::Word));
    const std::size_t offset = ring.offset + index * sizeof(wire::Word);
    if (!memory_) {
      std::memcpy(bytes.data(), region_.base + offset, bytes.size());
    } else if (base::read_at(memory_.get(), bytes, wire::guard_bytes + offset) != bytes.size()) {
      return false;
    }
    from += count;
    into = into.subspan(count);
  }
  return true;
}

std::vector<std::string> RegionReader::open_ranges(std::size_t limit) const {
  std::vector<std::string> names;
  for (std::uint32_t index = 0, used = slots_used(); index < used; ++index) {
    const wire::ThreadSlot& slot = region_.slot(index);
    const std::size_t depth = std::min<std::size_t>(slot.depth.load(), slot.open.size());
    for (std::size_t level = 0; level < depth && names.size() < limit; ++level) {
      if (slot.open[level].begin_ns == 0) continue;
      if (auto found = name(slot.open[level].name)) names.push_back(std::move(found->text));
    }
  }
  return names;
}

}  // namespace trainprof::agent
