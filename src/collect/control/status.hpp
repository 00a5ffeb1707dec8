// The state of a live session, its ranks and its nodes, as `status`, `stop` and `top` show it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.hpp"
#include "model/activity.hpp"
#include "model/events.hpp"
#include "model/finding_kinds.hpp"
#include "model/process.hpp"

namespace trainprof::control {

struct RankMetrics {
  std::optional<double> step_time;  // the median, as are the phases
  std::array<std::optional<double>, model::phase_names.size()> phases;
  std::optional<double> since_last_step;
  bool stalled = false;

  std::optional<double> work() const;  // the step without the waiting
  bool operator==(const RankMetrics&) const = default;
};

using StepWindow = std::array<std::uint64_t, 2>;  // the first and the last

// The fields of a report's finding that live views show.
struct Finding {
  model::FindingKind kind{};
  std::vector<int> ranks;
  std::optional<model::Cause> cause;
  std::optional<double> lost_share;
  std::optional<double> lost_seconds;
  std::optional<StepWindow> steps;
  std::string message;
  std::string advice;

  bool operator==(const Finding&) const = default;
};

// The part of a report's `time_breakdown` that live views show.
struct TimeShares {
  double wall_seconds = 0;
  bool is_whole_job = false;  // or else it is of the latest steps
  std::vector<std::pair<std::string, std::optional<double>>> shares;  // by use
  std::string message;

  bool operator==(const TimeShares&) const = default;
};

// How a running job is doing, over its latest steps. Times are in seconds, and unknown is empty.
struct LiveMetrics {
  std::optional<StepWindow> window;  // the steps that the rates are of
  std::optional<double> step_time;
  std::optional<double> since_last_step;  // of any rank
  bool stalled = false;                   // the next step is long overdue, so the rates are 0

  std::optional<double> steps_per_second;
  std::optional<double> tokens_per_second;
  std::optional<double> flops_per_second;
  std::optional<double> mfu;
  std::optional<double> hfu;

  std::optional<TimeShares> time;
  std::vector<Finding> findings;
  std::optional<std::string> unknown_waiting;  // where and why, if it is on any rank
  std::map<int, RankMetrics> ranks;

  // All unknown for a rank that has none.
  const RankMetrics& of(int rank) const;
  void zero_rates();
  bool operator==(const LiveMetrics&) const = default;
};

struct RankStatus {
  int rank = 0;
  model::RankState state = model::RankState::unknown;
  // Unknown for a rank that has not connected.
  std::optional<std::string> hostname;
  std::optional<int> pid;
  std::optional<std::uint64_t> step;
  std::optional<std::uint64_t> events;  // in the capture
  std::optional<std::uint64_t> dropped;
  bool chosen = true;     // for the capture
  bool complete = false;  // nothing of the capture is lost
  std::optional<model::Activity> activity;
  std::optional<model::Frame> present_line;  // while it runs
};

// In order of how much is known of the node. An absent one has never connected.
enum class NodeState : std::uint8_t { absent, unreachable, ended, reached };

inline constexpr auto node_state_names =
    std::to_array<base::EnumName<NodeState>>({{NodeState::absent, "absent"},
                                              {NodeState::unreachable, "unreachable"},
                                              {NodeState::ended, "ended"},
                                              {NodeState::reached, "reached"}});
constexpr auto& enum_table(NodeState /*state*/) { return node_state_names; }

struct NodeStatus {
  std::string name;
  std::optional<std::string> hostname;  // unknown for one that has never connected
  NodeState state = NodeState::absent;
  bool leader = false;
  std::vector<int> ranks;
};

struct Status {
  std::string session;
  int pid = 0;
  bool suspended = false;  // it cannot answer, so the rest is unknown
  std::string output;
  std::vector<std::string> command;
  double elapsed = 0;
  std::optional<int> exit_code;  // once the job has ended
  bool capturing = false;
  std::optional<std::uint32_t> capture;  // the open one, or else the latest
  std::optional<int> world_size;
  std::vector<RankStatus> ranks;
  std::vector<NodeStatus> nodes;
  std::optional<int> control_port;  // the leader's, if it listens
  std::optional<LiveMetrics> metrics;
  std::vector<std::string> notes;
};

// The highest step that any rank has ended.
std::optional<std::uint64_t> highest_step(const Status& status);

// Of all ranks that have connected; unknown if it is for any of them.
std::optional<std::uint64_t> total_dropped(const Status& status);

// Combines the statuses of a job's nodes. The first gives the session's own fields. Each rank and
// node appears once, in order, from the status that knows most about it; the earlier wins a tie.
Status merge(std::vector<Status> statuses);

}  // namespace trainprof::control
