// The formats of sampled stacks. docs/reference/stack-exports.md says what each holds.
#pragma once

#include <cmath>
#include <memory>
#include <span>

#include "analysis/profile/profile.hpp"
#include "exporters/output_file.hpp"

namespace trainprof::exporters {

// As in analysis::ProfileEntry, whose floats are too coarse for sums of days.
struct StackTime {
  std::uint64_t count = 0;
  double thread_seconds = 0;
  double seconds = 0;
};

// The samples of a rank in one attempt, added up.
struct RankStacks {
  int rank = 0;
  int attempt = 0;  // from 1; 0 if the job had only one
  std::map<analysis::SampleKey, StackTime> times;
};

// What is known of an export once all samples are read.
struct StackSummary {
  std::int64_t first_wall_ns = INT64_MAX;
  std::int64_t last_wall_ns = INT64_MIN;
  std::span<const std::string> notes;

  void include(std::int64_t wall_ns) {
    first_wall_ns = std::min(first_wall_ns, wall_ns);
    last_wall_ns = std::max(last_wall_ns, wall_ns);
  }
};

// Both methods throw Error if the file cannot be written.
class StackWriter {
 public:
  virtual ~StackWriter() = default;
  virtual void write(const RankStacks& rank) = 0;
  virtual void finish(const StackSummary& summary) = 0;
};

// `stacks` holds those of every rank that is written, and may grow meanwhile.
std::unique_ptr<StackWriter> make_pprof_writer(OutputFile& file, const model::StackTable& stacks);
std::unique_ptr<StackWriter> make_folded_writer(OutputFile& file, const model::StackTable& stacks);

// The format has no room for a marker, so our files are known by their first two frames.
bool begins_as_folded(std::string_view text);

// Rounds, and saturates, since the weights of a damaged file may be anything.
inline std::int64_t whole_units(double seconds, double units_per_second) {
  return std::llround(std::min(seconds * units_per_second, 9e18));
}

}  // namespace trainprof::exporters
