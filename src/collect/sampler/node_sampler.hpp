// Follows all processes of the job on this node, and gives what it sees of each to the rank that it
// belongs to. A Python that has not connected yet keeps its samples, since it may become a rank.
#pragma once

#include <map>

#include "model/awaited_samples.hpp"
#include "model/line_finder.hpp"
#include "sampler/host_monitor.hpp"
#include "sampler/job_process.hpp"
#include "sampler/new_processes.hpp"
#include "sampler/rank_samples.hpp"
#include "sampler/schedule.hpp"

namespace trainprof::sampler {

struct Connection {
  pid_t pid = 0;
  TrainingStateReader read_state;
  std::weak_ptr<RankSamples> samples;  // the connection lasts while this does
};

class NodeSampler {
 public:
  // A rate of 0 leaves only the host's readings.
  explicit NodeSampler(std::optional<int> rate);

  void connect(Connection connection);
  // Does what is due, and returns when to call it again.
  std::int64_t work();

 private:
  struct Rank {
    Connection connection;
    TrainingState state;
    Pace pace;
    HostMonitor host;
    std::int64_t connected_ns = 0;
    std::array<std::int64_t, 2> sampled_ns{};  // the last two times
    std::int64_t next_line_ns = 0;
    bool has_checked_python = false;
  };
  struct Member {
    JobProcess process;
    std::optional<Rank> rank;
    std::unique_ptr<RankSamples> early_samples;
    bool is_launcher = false;  // it has ranks under it, and is none
    bool is_under_rank = false;
    std::vector<ChildProcess> children;  // of a rank

    std::shared_ptr<RankSamples> samples() const {
      return rank ? rank->connection.samples.lock() : nullptr;
    }
  };

  void add_process(pid_t pid, pid_t parent);
  void follow_processes(std::int64_t now_ns);
  void assign_children();
  void follow_rank(pid_t pid, Member& member, RankSamples& samples, std::int64_t now_ns);
  void sample_all(std::int64_t now_ns);
  void sample(Member& member, RankSamples& samples, Schedule::Moment moment);
  void show_line(Rank& rank, RankSamples& samples, std::int64_t now_ns);
  void limit_stacks();

  bool samples_stacks_;
  std::int64_t began_ns_;
  Schedule schedule_;
  std::int64_t next_sample_ns_ = 0;
  std::uint64_t moments_ = 0;
  std::int64_t next_search_ns_ = 0;
  NewProcesses new_processes_;
  model::StackTable stacks_;
  std::optional<model::AwaitedSamples> awaited_{stacks_};
  std::optional<model::LineFinder> lines_{stacks_};
  std::map<pid_t, Member> members_;
  std::vector<model::StackSample> moment_;
};

}  // namespace trainprof::sampler
