// The sentences that describe a diff.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/diff/compare.hpp"
#include "analysis/steps/profiled_steps.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

using base::format_seconds;

// +4.2%, -31%
std::string format_change(double share) {
  if (std::abs(share) < 0.0005) return "0.0%";
  return fmt::format("{:+.{}f}%", 100 * share, std::abs(share) < 0.0995 ? 1 : 0);
}

std::string format_interval(const Change::Interval& interval) {
  return fmt::format("{} to {}", format_change(interval.low), format_change(interval.high));
}

std::string_view in_words(const Shift& phase) {
  static const std::map<std::string_view, std::string_view> words{
      {"comm_wait", "waiting for communication"},
      {"other", "code outside the phases"},
      {"work", "work, not in waiting"},
      {"gc", "garbage collection"}};
  if (const auto found = words.find(phase.name); found != words.end()) return found->second;
  const auto* row = std::ranges::find(model::phases, phase.name, &model::PhaseInfo::name);
  return row->where.substr(std::string_view("in ").size());
}

Message describe_verdict(const Diff& diff) {
  const std::string times =
      fmt::format("a mean of {} a step, against {}", format_seconds(*diff.after.mean),
                  format_seconds(*diff.before.mean));
  const std::string share = format_change(diff.change->share);
  if (!diff.change->interval) {
    return {
        fmt::format(
            "Too few steps to tell a change from noise: that takes {} on each side, after warm-up.",
            min_steps_for_interval),
        fmt::format("AFTER took {} ({}).", times, share)};
  }
  const char* verdict = diff.verdict == Diff::unchanged ? "No clear change"
                        : diff.verdict == Diff::slower  ? "AFTER is slower"
                                                        : "AFTER is faster";
  return {
      .headline = fmt::format("{}: {}.", verdict, times),
      .aside = fmt::format("{}; 95% interval {}", share, format_interval(*diff.change->interval))};
}

std::string describe_named_ranks(const Diff& diff) {
  const auto& most = *std::ranges::find_if(diff.ranks, [&](const RankShift& each) {
    return std::ranges::binary_search(diff.named_ranks, each.rank);
  });
  const bool is_one = diff.named_ranks.size() == 1;
  const bool is_one_phase =
      most.phase && std::ranges::all_of(diff.ranks, [&](const RankShift& each) {
        return !std::ranges::binary_search(diff.named_ranks, each.rank) ||
               (each.phase && each.phase->name == most.phase->name);
      });
  return fmt::format("{} work{} {} {} a step{}.", base::ranks_as_subject(diff.named_ranks),
                     is_one ? "s" : " up to", format_seconds(std::abs(most.work.change())),
                     diff.verdict == Diff::slower ? "more" : "less",
                     is_one_phase ? fmt::format(", mostly in {}", in_words(*most.phase)) : "");
}

std::string describe_cause(const Diff& diff) {
  if (diff.verdict != Diff::slower && diff.verdict != Diff::faster) return "";
  if (!diff.named_ranks.empty()) return describe_named_ranks(diff);
  if (diff.phases.empty()) return "";
  const auto share = [&](const Shift& part) {
    return part.change() / (*diff.after.mean - *diff.before.mean);
  };
  const Shift most =
      diff.gc && share(*diff.gc) > 0.5 ? *diff.gc : std::ranges::max(diff.phases, {}, share);
  return fmt::format("{} is in {}.", share(most) > 0.5 ? "Most of that" : "The largest part",
                     in_words(most));
}

void describe_side(std::string_view name, const DiffSide& side, const Result& result,
                   std::vector<std::string>& notes) {
  if (result.is_live) notes.push_back(fmt::format("{} is still running.", name));
  if (result.attempts.size() > 1) {
    notes.push_back(fmt::format("{} had {} attempts, and the steps of attempt {} are compared.",
                                name, result.attempts.size(), result.main.number));
  }
  if (result.job.exit_code.value_or(0) != 0)
    notes.push_back(fmt::format("{} ended with status {}.", name, *result.job.exit_code));
  const auto absent = static_cast<std::size_t>(
      std::ranges::count(result.main.ranks, model::RankState::missing, &RankResult::state));
  if (absent > 0) {
    notes.push_back(
        fmt::format("{} has {} of its {} ranks.", name, side.world_size - absent, side.world_size));
  }
  if (const auto& profiled = result.main.throughput.profiled_steps; !profiled.empty()) {
    notes.push_back(fmt::format("Not counted: {} of {}, which its capture slowed.",
                                describe_spans(profiled), name));
  }
  std::vector<std::string> stalls;
  for (const Stretch& each : side.stretches) {
    if (each.kind != Stretch::lone_stall) continue;
    stalls.push_back(
        fmt::format("{} {} step {}", format_seconds((each.seconds - *side.median) * each.steps),
                    each.span.first == each.span.last ? "in" : "near", each.span.last));
  }
  if (!stalls.empty())
    notes.push_back(
        fmt::format("Not counted: {} stalled for {}.", name, fmt::join(stalls, " and ")));
}

std::optional<std::string> describe_tokens(const Diff& diff) {
  const auto before = diff.before.tokens_per_step;
  const auto after = diff.after.tokens_per_step;
  if (!before || !after || std::abs(*after - *before) <= 0.01 * *before) return std::nullopt;
  const auto whole = [](double tokens) {
    return base::format_count(
        static_cast<std::uint64_t>(std::clamp(std::round(tokens), 0.0, 1e18)));
  };
  std::string text =
      fmt::format("A step has {} tokens in BEFORE and {} in AFTER", whole(*before), whole(*after));
  if (diff.change) {
    text += fmt::format(", so tokens a second changed by {}",
                        format_change(*after / *before / (1 + diff.change->share) - 1));
  }
  return text + ".";
}

}  // namespace

bool has_gpu_activity(const Result& result) {
  return std::ranges::any_of(result.main.ranks,
                             [](const RankResult& rank) { return !rank.gpu.kernels.empty(); });
}

std::string describe_time_outside_steps(const Diff& diff) {
  // There is one sample of each, so only a change that is beyond doubt is told.
  constexpr double least_seconds = 10;
  constexpr double least_share = 0.1;
  std::vector<std::string> changes;
  for (const TimeUse use : {TimeUse::startup, TimeUse::hang, TimeUse::restart, TimeUse::shutdown}) {
    const std::optional<Shift> shift = diff.time_shift(use);
    if (!shift || std::abs(shift->change()) <
                      std::max(least_seconds, least_share * diff.before.time->wall_seconds))
      continue;
    changes.push_back(fmt::format("{} took {}, against {}",
                                  time_uses[static_cast<std::size_t>(use)].label,
                                  format_seconds(shift->after), format_seconds(shift->before)));
  }
  return changes.empty() ? "" : fmt::format("Outside the steps, {}.", fmt::join(changes, "; "));
}

Message describe_change(const Diff& diff) {
  if (diff.change) {
    Message message = describe_verdict(diff);
    message.add(describe_cause(diff));
    if (const auto& calm = diff.without_stalls; calm && calm->interval) {
      message.add(fmt::format("Between stalls, the change is {} ({}).", format_change(calm->share),
                              format_interval(*calm->interval)));
    }
    return message;
  }
  const bool lacks_before = diff.before.mean.value_or(0) == 0;
  const bool lacks_after = diff.after.mean.value_or(0) == 0;
  return {fmt::format("Step times cannot be compared: {}.", !lacks_after    ? "BEFORE has no steps"
                                                            : !lacks_before ? "AFTER has no steps"
                                                                            : "neither has steps")};
}

std::vector<std::string> describe_mismatches(const Diff& diff, const Result& before,
                                             const Result& after) {
  std::vector<std::string> notes;
  if (diff.before.world_size != diff.after.world_size) {
    notes.push_back(fmt::format("BEFORE has {} and AFTER {}, so a step may not be the same work.",
                                base::counted(diff.before.world_size, "rank"),
                                diff.after.world_size));
  }
  if (const auto tokens = describe_tokens(diff)) notes.push_back(*tokens);
  const auto only = [&](bool is_before) { return is_before ? "BEFORE" : "AFTER"; };
  if (before.job.is_imported != after.job.is_imported) {
    notes.push_back(fmt::format("Only {} is a trace, whose times include its profiler's overhead.",
                                only(before.job.is_imported)));
  }
  if (has_gpu_activity(before) != has_gpu_activity(after)) {
    notes.push_back(
        fmt::format("Kernels are not compared: only {} has any.", only(has_gpu_activity(before))));
  }
  if (before.profile.ranks.empty() != after.profile.ranks.empty()) {
    notes.push_back(fmt::format("Lines are not compared: only {} has stack samples.",
                                only(after.profile.ranks.empty())));
  }
  describe_side("BEFORE", diff.before, before, notes);
  describe_side("AFTER", diff.after, after, notes);
  return notes;
}

}  // namespace trainprof::analysis
