#include "analysis/profile/gil.hpp"

#include <fmt/format.h>

#include <numeric>

#include "analysis/diagnosis/contention.hpp"
#include "analysis/profile/lines.hpp"

namespace trainprof::analysis {
namespace {

constexpr double least_gil_share = 0.1;
constexpr std::uint32_t least_gil_samples = 20;
constexpr std::string_view advice_on_gil =
    "Move that thread's work to a process, or have it run less often.";

bool is_in_work(JobPhase phase) { return phase < startup_phase && phase != model::comm_wait; }

// Of one rank's training thread, in its steps.
struct GilWait {
  explicit GilWait(const RankProfile& rank) {
    for (const ProfileEntry& entry : rank.entries) {
      if (entry.key.role != model::ThreadRole::rank || entry.key.phase >= startup_phase) continue;
      step_seconds += entry.thread_seconds;
      if (entry.key.state != model::ThreadState::waiting_for_gil || !is_in_work(entry.key.phase))
        continue;
      by_phase[entry.key.phase] += entry.thread_seconds;
      samples += entry.count;
    }
  }
  double share() const {
    return samples < least_gil_samples
               ? 0
               : std::reduce(by_phase.begin(), by_phase.end()) / step_seconds;
  }

  std::array<double, model::phases.size()> by_phase{};
  double step_seconds = 0;
  std::uint32_t samples = 0;
};

bool is_by_gil(const Finding& finding, const Profile& profile) {
  if (finding.profile.hotspots.empty()) return false;
  const Hotspot& first = finding.profile.hotspots.front();
  if (first.role != model::ThreadRole::thread) return false;
  const auto rank =
      std::ranges::lower_bound(profile.ranks, first.ranks.front(), {}, &RankProfile::rank);
  double in_threads = 0;
  for (const ProfileEntry& entry : rank->entries)
    in_threads +=
        entry.key.role == first.role && entry.key.phase == first.phase ? entry.seconds : 0;
  return GilWait(*rank).by_phase.at(first.phase) >= in_threads / 2;
}

// The least that any rank loses. A host that is ahead of its GPU loses no more than that is idle.
double shared_gil_share(const AttemptResult& attempt, const Profile& profile) {
  double least = attempt.steps.ranks.empty() ? 0 : 1;
  for (const RankSteps& rank : attempt.steps.ranks) {
    const auto sampled = std::ranges::lower_bound(profile.ranks, rank.rank, {}, &RankProfile::rank);
    if (sampled == profile.ranks.end() || sampled->rank != rank.rank) return 0;
    least = std::min(least, GilWait(*sampled).share());
    if (uses_gpu(attempt, rank)) least = std::min(least, idle_share_of(attempt, rank).value_or(0));
  }
  return least;
}

// Over all phases; a hotspot has the one with most of its time.
FindingProfile gil_holders(const Profile& profile) {
  model::LineFinder finder(profile.stacks);
  std::map<Line, std::pair<LineTime, std::array<double, model::phases.size()>>> times;
  std::map<model::StackId, double> by_stack;
  double total = 0;
  for (const RankProfile& rank : profile.ranks) {
    for (const ProfileEntry& entry : rank.entries) {
      if (entry.key.role != model::ThreadRole::thread || !is_in_work(entry.key.phase) ||
          entry.seconds <= 0)
        continue;
      auto& [time, by_phase] =
          times[line_of({entry.key.stack, model::other, entry.key.role}, profile.stacks, finder)];
      time.by_stack[{entry.key.stack, entry.key.state}] += entry.seconds;
      time.by_rank[rank.rank] += entry.seconds;
      by_phase.at(entry.key.phase) += entry.seconds;
      by_stack[entry.key.stack] += entry.seconds;
      total += entry.seconds;
    }
  }
  const auto steps = static_cast<double>(std::max<std::uint64_t>(profile.ranks.front().steps, 1));
  FindingProfile found;
  for (const auto& [line, each] : times) {
    const auto& [time, by_phase] = each;
    if (std::reduce(by_phase.begin(), by_phase.end()) < total / 5) continue;
    Hotspot& hotspot =
        found.hotspots.emplace_back(make_hotspot(line, time, profile.stacks, finder));
    hotspot.phase = static_cast<JobPhase>(std::ranges::max_element(by_phase) - by_phase.begin());
    hotspot.seconds_per_step = hotspot.seconds / steps;
  }
  std::ranges::stable_sort(found.hotspots, std::greater{}, &Hotspot::seconds);
  for (const auto& [stack, seconds] : by_stack) {
    found.stacks.push_back(
        {stack, model::ThreadRole::thread,
         static_cast<float>(seconds / steps / static_cast<double>(profile.ranks.size()))});
  }
  return found;
}

}  // namespace

void explain_by_gil(AttemptResult& attempt, const Profile& profile) {
  std::vector<Finding>& findings = attempt.findings;
  const auto is_part = [&](const Finding& finding) {
    return (finding.kind == FindingKind::overhead || finding.kind == FindingKind::input_bound) &&
           is_by_gil(finding, profile);
  };
  double in_parts = 0;
  double explained = 0;
  double claimed = 0;
  for (Finding& finding : findings) {
    const double share = finding.lost_share.value_or(0);
    (is_part(finding) ? in_parts : claimed) += share;
    if (!is_by_gil(finding, profile)) continue;
    // Where only some ranks are slow, that is beyond what all have.
    explained += finding.kind == FindingKind::straggler ? 0 : share;
    finding.message.add("It waits for the GIL, which another thread holds.");
    finding.advice = advice_on_gil;
  }
  const double more = shared_gil_share(attempt, profile) - explained;
  if (more < least_gil_share) return;
  std::erase_if(findings, is_part);

  const StepTable& table = attempt.steps;
  const double share = std::clamp(in_parts + more, 0.0, std::max(0.0, 1 - claimed));
  RankIndices all(table.ranks.size());
  std::iota(all.begin(), all.end(), 0);
  Finding finding{
      .kind = FindingKind::overhead,
      .ranks = ranks_at(table, all),
      .cause = Cause::gil,
      .lost_share = share,
      .lost_seconds = share * table.ranks.front().seconds,
      .steps = StepSpan{table.sampling.first_step,
                        table.sampling.step_at(std::max<std::size_t>(table.sampling.rows, 1) - 1)},
      .message = {fmt::format("{} wait{} for the GIL, which another thread holds.",
                              BlamedRanks(table, all).name(), all.size() == 1 ? "s" : ""),
                  that_costs(share)},
      .advice = std::string(advice_on_gil),
      .profile = gil_holders(profile)};
  const auto place = std::ranges::find_if(findings, [&](const Finding& other) {
    return !model::is_failure(other.kind) && other.lost_share < share;
  });
  findings.insert(place, std::move(finding));
}

}  // namespace trainprof::analysis
