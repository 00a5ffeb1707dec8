// What the agent sees of a rank from outside: its Python stacks, and the host's readings.
#pragma once

#include "base/enum_names.hpp"
#include "model/host_readings.hpp"
#include "model/phases.hpp"
#include "model/stack_table.hpp"

namespace trainprof::model {

// Whose stack it is. Stored by number, as are the states.
enum class ThreadRole : std::uint8_t {
  rank,  // the thread that trains
  thread,
  loader_worker,
  subprocess
};

struct ThreadRoleRow {
  ThreadRole value;
  std::string_view name;
  std::string_view where;  // completes "running ..."
};

inline constexpr auto thread_roles = std::to_array<ThreadRoleRow>({
    {ThreadRole::rank, "rank", ""},
    {ThreadRole::thread, "thread", "in another thread"},
    {ThreadRole::loader_worker, "loader_worker", "in a loader worker"},
    {ThreadRole::subprocess, "subprocess", "in a child process"},
});
constexpr auto& enum_table(ThreadRole) { return thread_roles; }

enum class ThreadState : std::uint8_t {
  unknown,
  running,
  waiting_for_cpu,
  waiting_for_gil,
  blocked,
  sleeping,
  waiting_for_disk
};

struct ThreadStateRow {
  ThreadState value;
  std::string_view name;  // the report's `state`; empty for null
  std::string_view blocked_on;
  std::string_view label;
};

inline constexpr auto thread_states = std::to_array<ThreadStateRow>({
    {ThreadState::unknown, "", "", ""},
    {ThreadState::running, "running", "", "running"},
    {ThreadState::waiting_for_cpu, "waiting_for_cpu", "", "waiting for a core"},
    {ThreadState::waiting_for_gil, "waiting_for_gil", "", "waiting for the GIL"},
    {ThreadState::blocked, "blocked", "", "blocked"},
    {ThreadState::sleeping, "blocked", "sleep", "sleeping"},
    {ThreadState::waiting_for_disk, "blocked", "disk", "waiting for the disk"},
});
constexpr auto& enum_table(ThreadState) { return thread_states; }

// The samples of one moment have one time, weight and phase, and that of the thread that trains
// comes first. Other threads have none while they only wait for work.
struct StackSample {
  std::int64_t time_ns = 0;
  std::int64_t weight_ns = 0;  // the time that it stands for
  StackId stack = empty_stack;
  Phase phase = Phase::other;  // the rank's
  ThreadRole role = ThreadRole::rank;
  ThreadState state = ThreadState::unknown;
  // It holds the GIL that the rank waits for; or it is asleep, but is what ends the rank's waits.
  bool is_awaited = false;

  bool operator==(const StackSample&) const = default;
};

// An evaluation is recognised only once it is under way, and its end only once training goes on.
// This gives the samples in between their true phase.
struct PhaseCorrection {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  Phase phase = Phase::other;

  bool replaces(Phase sampled) const {
    if (phase == other) return sampled == eval || sampled == generate;
    return sampled == forward || sampled == other || sampled == (phase == eval ? data : eval);
  }
  bool operator==(const PhaseCorrection&) const = default;
};

struct SampleBatch {
  StackTable stacks;
  std::vector<StackSample> samples;          // in order of time
  std::vector<HostReading> host;             // likewise
  std::vector<PhaseCorrection> corrections;  // likewise; also of earlier batches
  // The process's totals, with this batch. A reader that finds fewer samples has lost the rest.
  std::uint64_t taken = 0;
  std::uint64_t torn = 0;  // dropped, since the stack changed as it was read

  bool empty() const { return samples.empty() && host.empty() && corrections.empty(); }
  void append(const SampleBatch& later);
};

}  // namespace trainprof::model
