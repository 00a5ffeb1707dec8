// What analysis finds: the one result from which every form of report is made.
// Times are seconds, and what is unknown is empty.
#pragma once

#include <algorithm>
#include <set>
#include <span>

#include "analysis/gpu/result.hpp"
#include "analysis/host/host_usage.hpp"
#include "analysis/math/statistics.hpp"
#include "analysis/message.hpp"
#include "analysis/mfu/mfu.hpp"
#include "analysis/profile/profile.hpp"
#include "analysis/steps/readings.hpp"
#include "analysis/steps/step_table.hpp"
#include "analysis/time/breakdown.hpp"
#include "model/finding_kinds.hpp"
#include "model/found_layout.hpp"
#include "model/job.hpp"

namespace trainprof::analysis {

using model::Cause;
using model::FindingKind;

using NamedStats = std::map<std::string, Stats>;

struct StepSpan {
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  void widen(const StepSpan& more) {
    *this = {std::min(first, more.first), std::max(last, more.last)};
  }
};

struct RankResult {
  int rank = 0;
  model::RankState state = model::RankState::missing;
  std::optional<std::string> hostname;
  std::optional<int> pid;
  model::ExitStatus exit;
  std::optional<double> total_time;
  std::optional<std::uint64_t> dropped;

  std::optional<Stats> steps;
  std::array<std::optional<Stats>, model::phase_names.size()> phases;
  std::uint64_t steps_timed_on_gpu = 0;
  // Why `comm_wait` is unknown on a rank that uses a GPU: "steps were timed on the host, ...".
  std::optional<std::string> unknown_waiting;
  std::optional<double> tokens_per_second;

  model::Facts facts;
  std::optional<model::Coordinates> coordinates;
  GpuResult gpu;
  Readings readings;
  std::optional<HostUsage> host;

  NamedStats ranges;                          // of all domains, by name
  std::map<std::string, NamedStats> domains;  // those of each named domain again
  NamedStats timers;
  NamedStats cuda_timers;
  NamedStats counters;
  std::map<std::string, std::uint64_t> marks;
  std::set<std::string> thread_names;
  std::vector<std::string> open_ranges;

  std::optional<std::size_t> node;  // in the job's nodes, if it has any
  bool is_summary_only = false;     // the run has only its steps, which the leader kept

  bool is_recorded() const { return state != model::RankState::missing; }
};

struct Finding {
  FindingKind kind{};
  std::vector<int> ranks;  // those at fault
  std::optional<Cause> cause;
  std::optional<double> lost_share;  // of the training time
  std::optional<double> lost_seconds;
  std::optional<StepSpan> steps;
  Message message;
  std::string advice;
  base::NamedValues evidence;               // the figures that it rests on
  std::vector<std::uint64_t> marked_steps;  // where only some of `steps` show it, as with stalls
  FindingProfile profile;

  int attempt = 1;               // that its steps, words and figures are of
  std::vector<int> attempts{1};  // in which it was found
  bool is_past = false;          // the job has since restarted, and made steps
};

inline bool has_kind(std::span<const Finding> findings, FindingKind kind) {
  return std::ranges::find(findings, kind, &Finding::kind) != findings.end();
}

// The first crash or hang; null if there is none.
inline const Finding* first_fatal(std::span<const Finding> findings) {
  const auto found = std::ranges::find_if(findings, model::is_fatal, &Finding::kind);
  return found == findings.end() ? nullptr : &*found;
}

// What the search for a straggler concluded.
enum class SearchOutcome : std::uint8_t {
  found,
  none,
  too_few_steps,
  too_few_ranks,
  waiting_unknown
};

inline constexpr auto search_outcome_names = std::to_array<base::EnumName<SearchOutcome>>({
    {SearchOutcome::found, "found"},
    {SearchOutcome::none, "none"},
    {SearchOutcome::too_few_steps, "too_few_steps"},
    {SearchOutcome::too_few_ranks, "too_few_ranks"},
    {SearchOutcome::waiting_unknown, "waiting_unknown"},
});
constexpr auto& enum_table(SearchOutcome) { return search_outcome_names; }

struct StragglerSearch {
  SearchOutcome outcome = SearchOutcome::too_few_steps;
  std::optional<Message> message;  // why none was named; empty also if no rank made steps
};

struct CapturedSteps {
  std::optional<StepSpan> ended;    // within the capture
  std::set<std::uint64_t> partial;  // under way at one of its edges
};

struct CaptureResult {
  struct Rank {
    int rank = 0;
    std::optional<std::uint64_t> events;
    std::optional<bool> complete;  // unknown while the capture is open
    CapturedSteps steps;
  };
  model::Capture capture;
  int attempt = 1;
  CapturedSteps steps;      // of any rank
  std::vector<Rank> ranks;  // those chosen
};

struct Throughput {
  Mfu figures;
  std::optional<StepSpan> steps;  // that they are of
  std::optional<std::uint64_t> warmup_steps;
  std::vector<StepSpan> profiled_steps;  // left out, since our own capture slowed them
};

struct AttemptResult {
  int number = 0;  // from 1
  int restart = 0;
  std::vector<RankResult> ranks;
  StepTable steps{StepSampling(0)};  // kept for the main attempt only
  std::vector<Finding> findings;     // crashes and missing ranks, then the most costly first
  StragglerSearch straggler_search;
  GpuAcross gpu;
  model::FoundLayout layout;
  Throughput throughput;
};

// One line of the job's history.
struct AttemptOutline {
  int number = 0;
  int restart = 0;
  int world_size = 0;
  std::uint64_t steps = 0;            // of the rank with most
  std::optional<double> seconds;      // that the longest-lived rank ran
  double step_seconds = 0;            // in steps, as a mean over ranks
  std::optional<double> step_time;    // the median of the ranks' medians
  std::optional<FindingKind> ending;  // crash or hang
  bool is_in_statistics = false;      // of the main attempt's ranks
};

struct OtherProcess {
  std::string hostname;
  int pid = 0;
  std::string program;
  std::uint64_t events = 0;
  std::uint64_t dropped = 0;
};

struct Result {
  model::Job job;
  bool is_live = false;
  // It has an entry for every rank expected. Unless one attempt was chosen, its findings and its
  // ranks' statistics cover the others too.
  AttemptResult main;
  std::vector<AttemptResult> other_attempts;
  std::vector<AttemptOutline> attempts;  // those that were analysed, in order
  std::optional<TimeBreakdown> time_breakdown;
  Profile profile;
  std::vector<OtherProcess> other_processes;
  std::vector<CaptureResult> captures;
  std::vector<std::string> notes;
};

}  // namespace trainprof::analysis
