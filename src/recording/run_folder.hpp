// The folder that a session leaves: its paths, and making or clearing one.
#pragma once

#include <filesystem>

#include "base/fd.hpp"

namespace trainprof::recording {

struct RunPaths {
  std::filesystem::path root;
  std::string part;  // a node's folder within recording/; empty for the leader, or the only node

  // The leader's copy of another node's steps, which is laid out as that node's own part is.
  RunPaths relayed(const std::string& node) const { return {root, "relayed-" + node}; }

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
};

// Ownership of a run while it is written.
class RunFolder {
 public:
  // Throws Error if the folder cannot be written, or holds a run and `overwrite` is not set.
  RunFolder(RunPaths paths, bool overwrite, const Seat& seat = {});
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  // Where this node writes.
  const RunPaths& paths() const { return paths_; }
  // The whole run, with every node and launch: where its reports go.
  const RunPaths& whole() const { return paths_; }

  // Frees half of the reserved space, for telemetry after the disk has filled.
  void spend_half_of_reserve() const;
  void spend_reserve() const;

  // Removes the run of a job that never started.
  void discard() const;

 private:
  RunPaths paths_;
  base::Fd reserve_;
  off_t reserve_bytes_ = 0;
  bool has_made_root_ = false;
};

}  // namespace trainprof::recording
