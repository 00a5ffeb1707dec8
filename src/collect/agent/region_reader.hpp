// The agent's view of one process's shared memory. The process can write anything there at any
// time, so each value is copied once, and checked before it is used.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/fd.hpp"
#include "base/secrets.hpp"
#include "wire/region.hpp"

namespace trainprof::agent {

std::uint32_t slots_used(const wire::Region& region);

class RegionReader {
 public:
  // Throws Error unless `memory` has the layout's size and cannot shrink.
  RegionReader(base::Fd memory, wire::Layout layout, base::Secrets secrets = {});

  // The process's secrets, which are masked in every name that is read here.
  const base::Secrets& secrets() const { return secrets_; }

  const wire::Region& region() const { return region_; }
  wire::Header& header() const { return region_.header(); }
  std::uint32_t slots_used() const { return agent::slots_used(region_); }
  // `region()` stays valid while this is held.
  std::shared_ptr<const void> mapping() const { return mapping_; }

  struct Name {
    std::string text;
    std::string domain;
  };
  std::optional<Name> name(wire::NameId id) const;

  // Copies words from position `from` on. Rings are read, not mapped, so that their pages never
  // count towards the agent's memory.
  bool copy(wire::RingPlace ring, std::uint64_t from, std::span<wire::Word> into) const;

  // The open ranges of all threads, each thread's outermost first.
  std::vector<std::string> open_ranges(std::size_t limit) const;

 private:
  std::optional<std::string> text_of(wire::NameId id) const;

  base::Fd memory_;
  base::Secrets secrets_;
  std::shared_ptr<void> mapping_;
  wire::Region region_;
};

}  // namespace trainprof::agent
