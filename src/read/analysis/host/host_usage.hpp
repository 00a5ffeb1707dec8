// What a rank, with the processes under it, took of its host.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "analysis/steps/readings.hpp"

namespace trainprof::analysis {

// Rates are means since the point before.
struct HostPoint {
  double seconds = 0;  // since the rank's process connected
  std::optional<double> memory_bytes;
  std::optional<double> cores;         // of CPU time
  std::optional<double> queued_cores;  // of time on the run queue
};

// The keys of a rank's `host` in the report (docs/reference/host.md).
struct HostFigures {
  std::optional<double> cpu_seconds;
  std::optional<double> run_queue_seconds;
  std::optional<double> peak_memory_bytes;
  std::optional<double> threads;
  std::optional<double> cpus;
  std::optional<double> children_cpu_seconds;
  std::optional<double> all_run_queue_seconds;
  std::optional<double> peak_worker_memory_bytes;
  std::optional<double> workers;
  std::optional<double> minor_faults;
  std::optional<double> major_faults;
  std::optional<double> read_bytes;
  std::optional<double> written_bytes;
  std::optional<double> stolen_seconds;
  std::optional<double> cpu_quota;
  std::optional<double> throttled_seconds;
  std::optional<double> memory_limit_bytes;
  std::optional<double> memory_left_bytes;
  std::optional<double> oom_kills;

  // Of the same rank, in the next attempt.
  void add(const HostFigures& later);
};

// How a key of the report is made of its values in several attempts.
enum class HostJoin : std::uint8_t { sum, most, latest };

struct HostFigure {
  std::string_view key;
  std::optional<double> HostFigures::*value;
  HostJoin join;
  bool is_whole;
};

inline constexpr auto host_figures = std::to_array<HostFigure>({
    {"cpu_seconds", &HostFigures::cpu_seconds, HostJoin::sum, false},
    {"run_queue_seconds", &HostFigures::run_queue_seconds, HostJoin::sum, false},
    {"peak_memory_bytes", &HostFigures::peak_memory_bytes, HostJoin::most, true},
    {"threads", &HostFigures::threads, HostJoin::most, true},
    {"cpus", &HostFigures::cpus, HostJoin::latest, true},
    {"children_cpu_seconds", &HostFigures::children_cpu_seconds, HostJoin::sum, false},
    {"all_run_queue_seconds", &HostFigures::all_run_queue_seconds, HostJoin::sum, false},
    {"peak_worker_memory_bytes", &HostFigures::peak_worker_memory_bytes, HostJoin::most, true},
    {"workers", &HostFigures::workers, HostJoin::most, true},
    {"minor_faults", &HostFigures::minor_faults, HostJoin::sum, true},
    {"major_faults", &HostFigures::major_faults, HostJoin::sum, true},
    {"read_bytes", &HostFigures::read_bytes, HostJoin::sum, true},
    {"written_bytes", &HostFigures::written_bytes, HostJoin::sum, true},
    {"stolen_seconds", &HostFigures::stolen_seconds, HostJoin::sum, false},
    {"cpu_quota", &HostFigures::cpu_quota, HostJoin::latest, false},
    {"throttled_seconds", &HostFigures::throttled_seconds, HostJoin::sum, false},
    {"memory_limit_bytes", &HostFigures::memory_limit_bytes, HostJoin::latest, true},
    {"memory_left_bytes", &HostFigures::memory_left_bytes, HostJoin::latest, true},
    {"oom_kills", &HostFigures::oom_kills, HostJoin::sum, true},
});

// What passed in some time, in seconds. An unknown part is NaN, and so fails every comparison.
struct HostLoad {
  enum Part : std::uint8_t {
    elapsed,
    cpu,  // of the rank's own process
    system,
    queue,
    trainer_cpu,
    trainer_queue,
    worker_cpu,
    worker_queue,
    helper_cpu,  // of its other children
    idle,        // of its CPUs
    idle_elsewhere,
    throttled,
    faults,           // a count
    compute_threads,  // their number, times the time
    workers,          // likewise
  };

  std::array<double, workers + 1> parts{};

  double& operator[](Part part) { return parts[part]; }
  double operator[](Part part) const { return parts[part]; }
  // The mean number of cores, threads or workers.
  double rate(Part part) const { return parts[part] / parts[elapsed]; }
  void add(const HostLoad& more, double factor);
};

// From one reading to a later one. Steps are those that had ended, with the part of the next.
struct HostInterval {
  double steps_before = 0;
  double steps_after = 0;
  HostLoad load;
};

// Whose memory it is. Pages of files are left out, since the kernel can take them back.
enum class MemoryHolder : std::uint8_t { rank, loader_workers, subprocesses };
inline constexpr std::size_t memory_holder_count = 3;

// What limits the rank's memory, as last read.
struct MemoryRoom {
  double bytes = 0;                       // that are left
  std::optional<std::int64_t> cgroup_id;  // if that is tighter than the host
};

struct HostUsage {
  std::vector<HostPoint> history;  // in order, and at most a few hundred
  HostFigures figures;

  // These are of the time from the first step's end to the last's.
  std::vector<HostInterval> intervals;
  std::array<std::vector<MemorySample>, memory_holder_count> memory;
  std::optional<MemoryRoom> room;
  std::optional<std::int64_t> cpu_set_id;

  // The mean in one of those steps. Nothing unless readings cover half of them.
  std::optional<HostLoad> load_of_step(std::uint64_t first, std::uint64_t last) const;
};

}  // namespace trainprof::analysis
