// Creates, joins or replaces a run's folder for one node, and holds that node's lock on it.
#pragma once

#include <functional>
#include <optional>

#include "base/fd.hpp"
#include "recording/node_slot.hpp"
#include "recording/pinned_folder.hpp"

namespace trainprof::recording {

// Thrown if there is no space even for the folder. The job is then run without recording.
struct DiskFull {};

class RunFolder {
 public:
  // Joins the run if that is of the same job. Throws Error if the folder cannot be written, or
  // holds another run and `overwrite` is not set. `on_progress` is called between the steps of a
  // long wait, and before anything is replaced; it may throw.
  RunFolder(
      RunPaths paths, bool overwrite, NodeSlot slot = {},
      const std::function<void()>& on_progress = [] {});
  ~RunFolder() { release(); }
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  // Where this node writes.
  const RunPaths& paths() const { return paths_; }
  // The whole run, with every node and launch: where its reports go.
  const RunPaths& whole() const { return whole_; }

  // Whether the folder still exists under its name.
  enum class Presence : std::uint8_t { here, renamed, removed };
  Presence presence() const { return presence_at(paths_); }
  // For writing to paths(). Empty unless the folder is `here`.
  std::optional<PinnedFolder> pin() const;
  // Recreates the folder. False if that fails, or if a session other than `session` now has it.
  bool retake(const std::string& session);

  // Stops showing this node as live. If several nodes call this and then are_others_live(), at
  // least one gets false.
  void end_liveness();
  bool are_others_live() const;
  // Releases the lock.
  void release();

  // Frees half of the reserved space, for telemetry after the disk has filled.
  void free_half_of_reserve() const;
  void spend_reserve() const;

  // Removes what this node wrote for a job that never started.
  void discard() const;

 private:
  void take_slot(bool overwrite, const std::function<void()>& on_progress);
  Presence presence_at(const RunPaths& paths) const;
  int lock_reserve();
  void fill_reserve();

  RunPaths whole_;
  RunPaths paths_;
  NodeSlot slot_;
  base::Fd reserve_;
  off_t reserve_bytes_ = 0;
  bool has_made_root_ = false;
  bool is_shared_ = false;  // other nodes may come
  bool is_live_ = true;
};

}  // namespace trainprof::recording
