// One file with the sampled stacks of a job's ranks, added up.
#pragma once

#include "exporters/export.hpp"

namespace trainprof::exporters {

struct WrittenStacks {
  std::uint64_t bytes = 0;
  std::vector<int> ranks;  // those that have samples
  std::uint64_t samples = 0;
  std::vector<std::string> notes;  // what the file lacks, and why
};

// Throws Error, and then leaves the output as it was.
WrittenStacks export_stacks(const model::RecordedJob& run, const Request& request);

}  // namespace trainprof::exporters
