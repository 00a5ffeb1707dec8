// The folder that a session leaves: its paths, and making or clearing one.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/fd.hpp"

namespace trainprof::recording {

struct RunPaths {
  std::filesystem::path root;
  std::string part;  // a node's folder within recording/; empty for the leader, or the only node

  // The leader's copy of another node's steps, which is laid out as that node's own part is.
  RunPaths relayed(const std::string& node) const {
    return {root, "relayed-" + node + (part.empty() ? "" : "-to-" + part)};
  }

  std::filesystem::path manifest() const {
    return part.empty() ? root / "run.json" : recording() / "node.json";
  }
  std::filesystem::path summary() const { return root / "summary.json"; }
  std::filesystem::path telemetry() const { return root / "telemetry"; }
  std::filesystem::path recording() const {
    return part.empty() ? root / "recording" : root / "recording" / part;
  }
  std::filesystem::path ledger() const { return recording() / "ledger.tpr"; }
  // Locked while the session lives. It also holds disk space for the run's last files.
  std::filesystem::path reserve() const { return recording() / ".live"; }

  std::filesystem::path capture(std::uint32_t number) const;
  std::filesystem::path rank_telemetry(int rank) const;
  std::filesystem::path process_file(std::uint32_t number) const;

  // What this node's files in a capture's folder are named by, since nodes may share a host.
  std::string host_stem() const;

  // Where our reports are, or are to go: under other names if the job took the usual ones.
  std::filesystem::path own_summary() const;
  std::filesystem::path own_page() const;

  // The folders of the other nodes, own and relayed, and the runs of later launches.
  std::vector<RunPaths> other_parts() const;
  std::vector<RunPaths> requeues() const;
  RunPaths requeue(int launch) const;
  std::optional<int> launch() const;  // if it is a later one's run
  // The run that this is a part or a later launch of.
  RunPaths whole() const;
  bool is_relayed() const;

  // Whether it has a manifest or a recording folder, as even a damaged run does.
  bool is_run() const;
  // Whether it has both, so that it is nothing else.
  bool is_surely_run() const;
  // Whether this part's node has written anything.
  bool has_recorded() const;
  // Whether any node of any launch is writing.
  bool is_live() const;
  // Whether anything has one of the names that a run takes.
  bool is_occupied() const;
};

// Thrown where there is no space even for the folder, which is no reason to refuse a job.
struct DiskFull {};

// Which of a job's trainprofs wants to write.
struct Seat {
  std::string job_key;  // as model::Job::key
  int launch = 0;
  std::string node;  // as model::Node::name
  bool is_leader = true;
  bool may_return = false;  // its launcher may start a failed job again without counting `launch`
};

// Whether a RunFolder that may not overwrite would refuse the seat.
bool would_refuse(const RunPaths& run, const Seat& seat);

// Ownership of a run while it is written.
class RunFolder {
 public:
  // Joins the run if that is of the same job. Throws Error if the folder cannot be written, or
  // holds another run and `overwrite` is not set.
  RunFolder(RunPaths paths, bool overwrite, const Seat& seat = {});
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  // Where this node writes.
  const RunPaths& paths() const { return paths_; }
  // The whole run, with every node and launch: where its reports go.
  const RunPaths& whole() const { return whole_; }

  // From now on this node is not seen as writing. Of nodes that do this and then ask whether others
  // are live, at least one hears no.
  void end_liveness();
  bool are_others_live() const;

  // Frees half of the reserved space, for telemetry after the disk has filled.
  void spend_half_of_reserve() const;
  void spend_reserve() const;

  // Removes what this node wrote for a job that never started.
  void discard() const;

 private:
  void take_seat(bool overwrite, const Seat& seat);

  RunPaths whole_;
  RunPaths paths_;
  base::Fd reserve_;
  off_t reserve_bytes_ = 0;
  bool has_made_root_ = false;
  bool is_shared_ = false;  // other nodes may come
  bool is_live_ = true;
};

}  // namespace trainprof::recording
