// Steps that take much longer than those around them: at intervals, as for checkpoints, or once.
#include <fmt/format.h>

#include "analysis/finding_parts.hpp"
#include "analysis/stall_period.hpp"
#include "analysis/step_findings.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr double min_periodic_share = 0.02;
constexpr std::size_t max_recurrences = 4;

// A rank that is late this often is a straggler, and a loader with this many workers that cannot
// keep up delivers in bursts. Other rules report those.
constexpr std::uint64_t max_straggler_period = 4;
constexpr std::uint64_t max_loader_period = 16;

// A busy machine causes lesser stalls now and then.
constexpr double min_lone_seconds = 1;
constexpr double min_lone_steps = 4;
constexpr double min_lone_share = 0.03;
// More of them than this, for each step, are the job's way and not events.
constexpr double max_lone_rate = 0.1;

constexpr double min_remaining_steps = 2;
constexpr double min_remaining_share = 0.1;

// The ranks that were at fault in at least `share` of the stalls.
Places at_fault(const StepTable& table, const Stalls& stalls, double share) {
  std::vector<std::int64_t> changes(table.ranks.size() + 1);
  for (const Stall* stall : stalls) {
    for (const auto& [first, end] : stall->runs_at_fault) {
      ++changes[first];
      --changes[end];
    }
  }
  Places places;
  std::int64_t count = 0;
  for (std::size_t place = 0; place < table.ranks.size(); ++place) {
    count += changes[place];
    if (count > 0 && static_cast<double>(count) >= share * static_cast<double>(stalls.size()))
      places.push_back(place);
  }
  return places;
}

template <typename Key>
Key most_costly(const Stalls& stalls, Key LongStep::*field) {
  std::map<Key, double> seconds;
  for (const Stall* stall : stalls) seconds[stall->worst.*field] += stall->seconds();
  return std::ranges::max_element(seconds, {}, [](const auto& each) { return each.second; })->first;
}

// Only the longest spans are kept, so of very many stalls few may have a name.
std::optional<std::string> cover_of(Stalls stalls) {
  const std::size_t needed = std::min<std::size_t>((stalls.size() + 1) / 2, 100);
  std::erase_if(stalls, [](const Stall* stall) { return stall->worst.cover.empty(); });
  if (stalls.size() < needed) return std::nullopt;
  return most_costly(stalls, &LongStep::cover);
}

std::string advice_on(model::Phase phase, bool is_named) {
  if (phase == model::data) {
    return "If an epoch begins there, keep the loader's workers with persistent_workers=True. "
           "Otherwise look at how it opens or shuffles its files.";
  }
  return fmt::format(
      "If that is a checkpoint, save less often or in the background; if evaluation or logging, do "
      "it less often or on all ranks.{}",
      is_named ? "" : " A trainprof.timer around each would tell which.");
}

std::vector<std::uint64_t> steps_of(const Stalls& stalls) {
  std::vector<std::uint64_t> steps;
  for (const Stall* stall : stalls) steps.push_back(stall->worst.number);
  return steps;
}

double set_aside(WhatIf& what_if, const Stalls& taken, Stalls& all) {
  const std::vector<std::uint64_t> steps = steps_of(taken);
  std::erase_if(all, [&](const Stall* each) {
    return std::ranges::binary_search(steps, each->worst.number);
  });
  return what_if.set_aside(steps, total_seconds(taken));
}

// The message begins with `when`, and goes on from "... takes".
Finding describe(const StepTable& table, const Stalls& stalls, const Places& places,
                 const std::string& when, double seconds, double lost_share) {
  const model::Phase phase = most_costly(stalls, &LongStep::phase);
  const std::optional<std::string> cover = cover_of(stalls);
  const bool is_split = table.ranks[stalls.front()->worst_place].has_phases;
  const double usual = stalls[stalls.size() / 2]->worst.usual_seconds;
  // Unless waiting is measured, the ranks that wait look like the one that stalls.
  const bool is_known = has_waits(table) || places.size() < table.ranks.size() ||
                        places.size() == 1 || phase == model::data;
  std::string who = is_known && !places.empty() ? name_ranks(table, places) : "";
  if (!who.empty()) who[0] = static_cast<char>(std::tolower(who[0]));
  return {.ranks = is_known ? ranks_at(table, places) : std::vector<int>(),
          .cause = name_of_phase(phase),
          .lost_share = lost_share,
          .steps = StepSpan{stalls.front()->worst.number, stalls.back()->worst.number},
          .message = fmt::format(
              "{} {} longer than the usual {}{}{}. That costs {} of the job's time.", when,
              base::format_seconds(seconds), base::format_seconds(usual),
              cover      ? fmt::format(", in \"{}\"", base::shortened(*cover, 40))
              : is_split ? fmt::format(", {}", phase == model::other ? "outside the training phases"
                                                                     : where_in(phase))
                         : "",
              who.empty() || table.ranks.size() == 1 ? "" : " on " + who, percent(lost_share)),
          .advice = advice_on(phase, cover.has_value()),
          .evidence = {{"count", figure(stalls.size())},
                       {"stall_seconds", seconds},
                       {"total_seconds", total_seconds(stalls)},
                       {"usual_step_seconds", usual},
                       {"covered_by", figure(cover)}},
          .marked_steps = marked(steps_of(stalls))};
}

bool is_for_another_rule(const StepTable& table, const Recurrence& found, const Places& places) {
  const model::Phase phase = most_costly(found.stalls, &LongStep::phase);
  if (cover_of(found.stalls) && phase != model::data) return false;
  if (places.empty()) return phase != model::comm_wait;  // the ranks take turns
  if (places.size() * 2 > table.ranks.size())
    return phase == model::data && found.period <= max_loader_period;
  return found.period <= max_straggler_period;
}

void find_periodic(WhatIf& what_if, Stalls& stalls, std::vector<Finding>& findings) {
  const StepTable& table = what_if.table();
  const StepSpan job{table.sampling.step_at(what_if.rows().front()),
                     table.sampling.step_at(what_if.rows().back() + 1) - 1};
  Stalls left = stalls;
  std::erase_if(left, [](const Stall* stall) { return stall->worst.is_gc; });
  for (std::size_t round = 0; round < max_recurrences; ++round) {
    const std::optional<Recurrence> found = find_recurrence(left, job);
    const double seconds = found ? total_seconds(found->stalls) : 0;
    if (!found || seconds < min_periodic_share * what_if.job_seconds()) return;
    const std::vector<std::uint64_t> steps = steps_of(found->stalls);
    std::erase_if(left, [&](const Stall* each) {
      return std::ranges::binary_search(steps, each->worst.number);
    });
    const Places places = at_fault(table, found->stalls, 0.6);
    if (is_for_another_rule(table, *found, places)) continue;
    Finding& finding = findings.emplace_back(describe(
        table, found->stalls, places,
        fmt::format("{} {} steps, one takes", found->is_exact ? "Every" : "About every",
                    base::format_count(found->period)),
        seconds / static_cast<double>(steps.size()), set_aside(what_if, found->stalls, stalls)));
    finding.kind = "periodic_stall";
    finding.evidence.emplace(finding.evidence.begin(), "period_steps", figure(found->period));
  }
}

bool is_lone(const Stall* stall) {
  const LongStep& step = stall->worst;
  return !step.is_gc && step.extra_seconds >= min_lone_steps * step.usual_seconds &&
         step.extra_seconds >= (step.cover.empty() ? min_lone_seconds : min_plain_delay_seconds);
}

Finding describe_lone(const StepTable& table, const Stalls& lone, double share) {
  const Stall* longest = std::ranges::max(lone, {}, &Stall::seconds);
  const std::string when =
      lone.size() == 1 ? fmt::format("Step {} takes", longest->worst.number)
                       : fmt::format("{} steps stall. The worst, step {}, takes",
                                     base::format_count(lone.size()), longest->worst.number);
  Finding finding =
      describe(table, {longest}, at_fault(table, {longest}, 1), when, longest->seconds(), share);
  finding.kind = "stall";
  finding.steps = {lone.front()->worst.number, lone.back()->worst.number};
  finding.marked_steps = marked(steps_of(lone));
  finding.evidence[0].second = figure(lone.size());
  finding.evidence[2].second = total_seconds(lone);
  finding.evidence.emplace_back("worst_step", figure(longest->worst.number));
  finding.advice =
      "See what the job's log has at that step: saving, evaluation, compiling, slow storage. "
      "--capture-range=anomaly keeps the timeline of the next such step.";
  return finding;
}

void find_lone(WhatIf& what_if, Stalls& stalls, std::vector<Finding>& findings) {
  const StepTable& table = what_if.table();
  Stalls lone;
  std::ranges::copy_if(stalls, std::back_inserter(lone), is_lone);
  const auto steps = static_cast<double>(what_if.rows().size() * table.sampling.stride);
  if (lone.empty() || static_cast<double>(lone.size()) > std::max(2.0, max_lone_rate * steps))
    return;
  const double share = set_aside(what_if, lone, stalls);
  if (share >= min_lone_share) findings.push_back(describe_lone(table, lone, share));
}

}  // namespace

std::vector<Finding> find_stalls(WhatIf& what_if, Stalls& stalls) {
  Stalls of_profilers;
  std::ranges::copy_if(stalls, std::back_inserter(of_profilers),
                       [](const Stall* stall) { return stall->worst.is_of_profiler; });
  set_aside(what_if, of_profilers, stalls);
  std::vector<Finding> findings;
  if (what_if.rows().size() < min_steps_to_judge) return findings;
  find_periodic(what_if, stalls, findings);
  find_lone(what_if, stalls, findings);
  return findings;
}

std::optional<Finding> find_remaining_stalls(WhatIf& what_if, const Stalls& stalls) {
  if (what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  Stalls plain;
  std::ranges::copy_if(stalls, std::back_inserter(plain), [](const Stall* stall) {
    return stall->seconds() >=
           std::max(min_plain_delay_seconds, min_remaining_steps * stall->worst.usual_seconds);
  });
  // In a long job, the steps that have a row stand for the rest.
  Stalls left;
  double seconds = 0;
  for (const Stall* stall : plain) {
    const std::optional<std::size_t> row = what_if.judged_row(stall->worst.number);
    const double extra = row ? what_if.seconds_left(*row) - stall->worst.usual_seconds : 0;
    if (extra < stall->seconds() / 2) continue;
    left.push_back(stall);
    seconds += std::min(extra, stall->seconds());
  }
  const std::uint64_t stride = what_if.table().sampling.stride;
  seconds *= static_cast<double>(stride);
  if (left.empty() || (stride > 1 && left.size() < min_steps_to_judge) ||
      seconds < min_remaining_share * what_if.job_seconds())
    return std::nullopt;
  return describe_lone(what_if.table(), stride > 1 ? plain : left,
                       what_if.set_aside(steps_of(left), seconds));
}

}  // namespace trainprof::analysis
