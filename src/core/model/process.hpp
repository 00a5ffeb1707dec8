// What is known of one recorded process, apart from its events.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/events.hpp"
#include "model/identity.hpp"
#include "model/step_sums.hpp"

namespace trainprof::model {

// Key-value pairs that a process reports about itself, such as "gpu.name". The latest value holds.
using Facts = std::map<std::string, std::string, std::less<>>;
inline constexpr std::string_view gpu_name_fact = "gpu.name";
inline constexpr std::string_view gpu_uuid_fact = "gpu.uuid";  // as NVML writes it: GPU-8f6e...
// Where the rank's GPU waits for others without that being timed, so that it counts as work. A
// short noun phrase, such as "collectives inside CUDA graphs".
inline constexpr std::string_view unseen_waiting_fact = "gpu.unseen_waiting";
// From the process's creation until it loaded the probe, which Python does once torch is imported.
inline constexpr std::string_view before_probe_fact = "startup.before_probe_seconds";

std::optional<std::string> find_fact(const Facts& facts, std::string_view key);

struct Tally {
  std::uint64_t dropped = 0;   // in the process, because a ring was full
  std::uint64_t accepted = 0;  // by the agent
  std::uint64_t stored = 0;    // of those; a reader counts this for itself

  std::uint64_t lost() const { return dropped + (accepted > stored ? accepted - stored : 0); }
  bool operator==(const Tally&) const = default;
};

// Neither field is set when the way that a process ended could not be learned.
struct ExitStatus {
  std::optional<int> code;
  std::optional<int> signal;

  static ExitStatus from_wait_status(int status);
  bool is_known() const { return code || signal; }
  bool is_failure() const { return signal || code.value_or(0) != 0; }
  bool operator==(const ExitStatus&) const = default;
};

// The captures from `first` to `last`; both are 0 for none.
struct CaptureSpan {
  StreamId first = 0;
  StreamId last = 0;

  bool contains(StreamId capture) const {
    return capture != 0 && first <= capture && capture <= last;
  }
  bool operator==(const CaptureSpan&) const = default;
};

struct Process {
  std::string host;
  std::uint32_t number = 0;  // in order of connection, on that host
  int pid = 0;
  std::string program;
  Identity identity;

  std::int64_t start_ns = 0;
  std::int64_t last_event_ns = 0;
  std::int64_t updated_ns = 0;      // when this description was made
  std::int64_t wall_offset_ns = 0;  // wall clock minus monotonic clock, then
  std::optional<std::int64_t> leaving_ns;
  std::optional<std::int64_t> end_ns;  // when the agent saw that it was gone
  ExitStatus exit;

  StepSource step_source = StepSource::automatic;
  std::uint64_t last_step = 0;

  bool is_final = false;  // the agent will add nothing more
  bool has_uncounted_loss = false;
  std::map<StreamId, Tally> tallies;
  std::vector<std::string> open_ranges;  // when it ended, outermost first
  std::vector<std::string> notes;
  Facts facts;
  CaptureSpan unflushed;  // the captures whose GPU records it may still hold

  // Set when nodes are merged; its times are then on the leader's clock.
  std::uint32_t node = 0;        // in Job::nodes
  bool is_summary_only = false;  // as its node is
  std::int64_t clock_uncertainty_ns = 0;
  int launch = 0;  // as its node's

  // Where the rank, or the one that it waits for, was last sampled. For live views; not stored.
  std::optional<Frame> present_line;
  std::optional<StepSums> step_sums;  // set by a live view, and not stored

  Tally tally(StreamId stream) const;
  Tally total() const;
  std::int64_t last_seen_ns() const;
  bool operator==(const Process&) const = default;
};

enum class RankState : std::uint8_t { running, exited, failed, killed, missing, unknown };

// `is_live` is whether the agent is still recording.
RankState state_of(const Process& process, bool is_live);
std::string_view name_of(RankState state);

}  // namespace trainprof::model
