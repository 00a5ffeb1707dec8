// Estimates how much of a forked process's memory is counted in another's already.
//
// The kernel's counters do not tell: a page that is copied on a write leaves them as they were.
// smaps_rollup does, but it walks all page tables under the process's mmap lock, which takes a
// second for 100 GB. So this looks at a fixed number of short runs of pages, whatever the size.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace trainprof::sampler {

// Of its anonymous memory. A page that `parent` no longer has is taken to be shared by all its
// `forks`, of which this is one. Nothing if the page tables cannot be read.
std::optional<std::int64_t> estimate_shared_kib(pid_t pid, pid_t parent, int forks);

}  // namespace trainprof::sampler
