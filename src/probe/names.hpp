// Turns names into ids in the shared table, without a lock. Needs a connected process.
#pragma once

#include <cstring>
#include <string_view>

#include "wire/region.hpp"

namespace trainprof::probe {

struct Name {
  wire::NameId id;
  bool ends_step;   // it is the range of --step-range
  bool is_trigger;  // or of --nvtx-capture
};

// By first byte: whether a name could be one of those two, and so matters outside a capture.
extern constinit std::array<bool, 256> may_be_watched;
extern constinit bool is_any_range_watched;

inline std::string_view bounded(const char* text) {
  return {text, strnlen(text, wire::max_name_bytes)};
}

// FNV-1a; std::hash would need libstdc++.
inline std::uint32_t hash_of(std::string_view text) {
  std::uint32_t hash = 2166136261U;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  return hash;
}

// Empties the tables for a new region.
void start_names();

// A null `text` is the empty name; a null `domain` is the default one.
Name intern(const char* text, const char* domain = nullptr);

// Keeps far more of the text.
wire::NameId intern_kernel(const char* text);

// Forgets the calling thread's cache, which after a fork refers to the parent's region.
void reset_name_cache();

}  // namespace trainprof::probe
