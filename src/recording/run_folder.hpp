// The folder that a session leaves: its paths, and making or clearing one.
#pragma once

#include <filesystem>

#include "base/fd.hpp"

namespace trainprof::recording {

struct RunPaths {
  std::filesystem::path root;

  std::filesystem::path manifest() const { return root / "run.json"; }
  std::filesystem::path summary() const { return root / "summary.json"; }
  std::filesystem::path telemetry() const { return root / "telemetry"; }
  std::filesystem::path recording() const { return root / "recording"; }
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

// Ownership of a run while it is written.
class RunFolder {
 public:
  // Throws Error if the folder cannot be written, or holds a run and `overwrite` is not set.
  RunFolder(RunPaths paths, bool overwrite);
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const RunPaths& paths() const { return paths_; }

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
