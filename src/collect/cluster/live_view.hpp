// The latest steps of every rank that reports to this node, in memory. It is a source of events
// like a recording, so live views use the same analysis as the report. Thread-safe.
#pragma once

#include <deque>
#include <mutex>

#include "cluster/protocol.hpp"
#include "model/job.hpp"

namespace trainprof::cluster {

// A rank of the latest attempt. Times are this node's.
struct RankPace {
  int rank = 0;
  bool has_ended = false;
  bool is_reachable = true;  // whether its node is
  std::uint64_t last_step = 0;
  std::int64_t stepped_ns = 0;        // when that step was reported, or else the rank itself
  std::int64_t active_ns = 0;         // when any event was last reported, such as a timer
  std::vector<std::int64_t> step_ns;  // how long the latest steps took, up to `last_step`
  // The steps are batches, which may be an evaluation before training has begun.
  bool awaits_first_update = false;  // its steps so far are batches that this will replace
};

using NodeId = std::size_t;  // in the order in which they came
inline constexpr NodeId own_node = 0;

class LiveView {
 public:
  static constexpr std::size_t recent_steps = 128;

  void set_job(NodeId node, model::Job job);
  void add(NodeId id, const ProcessProgress& news);
  void set_reachable(NodeId node, bool is_reachable);

  std::vector<RankPace> pace() const;
  // The job with each rank's latest `steps` steps, as far as they are kept.
  model::RecordedJob recent(std::uint64_t steps = recent_steps) const;
  // How many steps are kept of every rank. The fewer the ranks, the more.
  std::uint64_t steps_kept() const;

  // The ranks of the latest attempt that are on that node.
  std::map<int, model::Process> ranks_on(NodeId node) const;
  model::Facts facts_of(NodeId node, std::uint32_t process) const;

 private:
  struct LiveProcess {
    model::Process process;
    std::deque<model::StepPart> steps;
    model::StepSums sums;
    std::int64_t stepped_ns = 0;
    std::int64_t active_ns = 0;
  };
  struct Node {
    model::Job job;
    std::map<std::uint32_t, LiveProcess> processes;
    std::deque<std::uint32_t> exited_helpers;  // processes that exited normally without a step
    bool is_reachable = true;
  };
  using RankEntry = std::pair<const Node*, const LiveProcess*>;

  // These need `mutex_`.
  std::vector<model::RecordedJob> parts(std::uint64_t latest_steps) const;
  const std::map<int, RankEntry>& ranks() const;

  mutable std::mutex mutex_;
  std::map<NodeId, Node> nodes_;
  std::size_t stepping_processes_ = 0;
  mutable std::optional<std::map<int, RankEntry>> ranks_;  // by rank
};

}  // namespace trainprof::cluster
