// A node's hold on the folder that it writes: making, joining or replacing a run.
#pragma once

#include "base/fd.hpp"
#include "recording/seating.hpp"

namespace trainprof::recording {

// Thrown where there is no space even for the folder, which is no reason to refuse a job.
struct DiskFull {};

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
