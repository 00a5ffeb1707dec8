// The report at a job's end, which must not keep the job's allocation waiting.
//
// A small run is always reported whole, however busy the machine is. A larger one is tried until a
// deadline. After that, the verdict comes from the latest steps, which the session has in memory.
#pragma once

#include <atomic>
#include <chrono>

#include "config/settings.hpp"
#include "recording/run_store.hpp"
#include "session/session.hpp"

namespace trainprof::session {

// From --report, or else TRAINPROF_REPORT. Throws Error.
config::ReportMode report_mode(const config::Settings& settings);

// Reading a stack sample takes about as long as reading an event.
inline constexpr std::uint64_t small_run_events = 10'000'000;

// Sets `is_large`, which must outlive the run, once its events and samples pass that number.
// Samples count each time that they are read: no index has their number, and they can take a
// fraction of a byte.
void watch_size(model::RecordedJob& run, std::atomic<bool>& is_large);

struct FinalReport {
  config::ReportMode mode = config::ReportMode::automatic;
  std::chrono::steady_clock::time_point deadline;
  Reporter reporter;
  model::RecordedJob own;  // this node's part, without events
  bool has_other_nodes = false;
  // The latest steps of all ranks; empty if this node has not heard of all.
  std::function<model::RecordedJob(std::uint64_t steps)> recent;
  std::uint64_t steps_kept = 0;  // the most that `recent` can return
  std::function<bool()> is_interrupted;
};

// False if a thread is still running. The process must then exit without running destructors.
bool write_final_report(FinalReport given, recording::RunStore& store);

}  // namespace trainprof::session
