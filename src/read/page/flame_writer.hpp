// Writes a page's flame graphs with the names that they share, within a budget of bytes.
// assets/flame_graph.js describes the result.
#pragma once

#include "analysis/profile/profile.hpp"
#include "page/encoding.hpp"
#include "page/flame_graph.hpp"

namespace trainprof::page {

// A heading's number is its place among the names.
constexpr FlameHeading phase_heading(analysis::JobPhase phase) { return phase; }
constexpr FlameHeading role_heading(model::ThreadRole role) {
  return analysis::job_phase_count + static_cast<FlameHeading>(role);
}
inline constexpr FlameHeading job_heading = analysis::job_phase_count + model::thread_roles.size();
inline constexpr FlameHeading steps_heading = job_heading + 1;
inline constexpr FlameHeading finding_heading = steps_heading + 1;

inline constexpr std::size_t max_name_columns = 160;

class FlameWriter {
 public:
  // `stacks` must outlive this.
  explicit FlameWriter(const model::StackTable& stacks) : stacks_(stacks), builder_(stacks) {}

  // Returns the graph's number; nothing if the samples have no time.
  std::optional<std::size_t> add(std::span<const FlameBranch> branches, std::size_t max_frames);

  // All graphs lose their least important frames until they fit.
  void write(JsonWriter& json, std::size_t max_bytes) const;

 private:
  struct Graphs {
    FlameGraph folded;
    FlameGraph whole;  // empty if nothing was folded
    std::size_t max_frames = 0;
  };

  // With that share of each graph's `max_frames`.
  std::string encode(double share) const;

  const model::StackTable& stacks_;
  FlameBuilder builder_;
  std::vector<Graphs> graphs_;
};

}  // namespace trainprof::page
