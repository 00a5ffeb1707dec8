#include "analysis/whole_job.hpp"

#include <fmt/format.h>

#include <ranges>

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/steps/named_summary.hpp"
#include "analysis/steps/step_summary.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

std::string attempts_named(const std::vector<int>& numbers) {
  return fmt::format("attempt{} {}", numbers.size() == 1 ? "" : "s", base::format_ranks(numbers));
}

const AttemptResult& attempt_numbered(const Result& result, int number) {
  if (number == result.main.number) return result.main;
  return result.other_attempts.at(number < result.main.number ? number - 1 : number - 2);
}

// Merges the findings of all attempts. A fault is represented by its latest failure, or else by its
// costliest finding.
std::vector<Finding> join_findings(const Result& result, int latest) {
  double job_seconds = 0;
  for (const AttemptOutline& each : result.attempts) job_seconds += each.step_seconds;
  struct Joined {
    Finding finding;
    std::vector<int> attempts;
    double share = 0;
    double largest_share = 0;
    std::optional<double> seconds;
  };
  std::vector<Joined> joined;
  for (const AttemptOutline& outline : result.attempts) {
    for (const Finding& finding : attempt_numbered(result, outline.number).findings) {
      // Where an attempt failed at its start, ranks are missing as a matter of course.
      if (finding.kind == FindingKind::missing_rank && outline.steps == 0 &&
          outline.number != latest)
        continue;
      auto same = std::ranges::find_if(joined, [&](const Joined& each) {
        return each.finding.kind == finding.kind && each.finding.cause == finding.cause &&
               each.finding.ranks == finding.ranks && each.attempts.back() != outline.number;
      });
      if (same == joined.end()) same = joined.emplace(same);
      const double share =
          job_seconds > 0 ? finding.lost_share.value_or(0) * outline.step_seconds / job_seconds : 0;
      if (is_failure(finding.kind) || share >= same->largest_share) same->finding = finding;
      same->attempts.push_back(outline.number);
      same->share += share;
      if (finding.lost_seconds) same->seconds = same->seconds.value_or(0) + *finding.lost_seconds;
      same->largest_share = std::max(same->largest_share, share);
    }
  }
  std::vector<Finding> findings;
  for (auto& [finding, attempts, share, largest_share, seconds] : joined) {
    finding.lost_seconds = seconds;
    finding.is_past = attempts.back() < latest;
    finding.message.add(attempts.size() == 1
                            ? fmt::format("This was in attempt {}.", finding.attempt)
                            : fmt::format("This was in attempt {}, and the like in {} more.",
                                          finding.attempt, attempts.size() - 1));
    if (finding.lost_share && !is_failure(finding.kind)) {
      if (percent(share) != percent(*finding.lost_share))
        finding.message.add(fmt::format("Of all attempts' time, it costs {}.", percent(share)));
      finding.lost_share = share;
    }
    finding.attempts = std::move(attempts);
    findings.push_back(std::move(finding));
  }
  // What ended the job, then what cost it most, then the failures that it got over.
  std::ranges::stable_sort(findings, {}, [](const Finding& each) {
    return is_failure(each.kind) ? std::pair(each.is_past ? 2 : 0, 0.0)
                                 : std::pair(1, -each.lost_share.value_or(0));
  });
  return findings;
}

// Summarises a rank's processes of all attempts as if they were one process.
class AllAttemptsSummary final : public model::EventSink {
 public:
  // Sets the statistics, and leaves the rest.
  static void summarise(const model::RecordedJob& run,
                        std::span<const model::Process* const> processes, RankResult& rank) {
    AllAttemptsSummary summary;
    StepSummary steps{StepSampling(0)};
    do {
      std::uint64_t earlier_steps = 0;
      for (const model::Process* process : processes) {
        summary.named_.forget_ids();
        replay_steps(run, *process, summary, [&](FinishedStep step) {
          step.host.number += earlier_steps;
          if (summary.is_first_pass_) steps.add(step);
        });
        earlier_steps += process->last_step;
      }
      summary.is_first_pass_ = false;
    } while (summary.named_.finish_pass(rank));
    RankSteps unused;
    steps.finish(rank, unused);
    rank.readings = summary.readings_.finish();
  }

  void on_name(model::NameId id, std::string_view text, std::string_view domain) override {
    named_.define(id, text, domain);
  }
  void on_spans(std::uint32_t /*thread*/, std::span<const model::Span> spans) override {
    named_.add(spans);
  }
  void on_counter(const model::CounterSample& sample) override { named_.add(sample); }
  void on_reading(const model::Reading& reading) override {
    if (is_first_pass_) readings_.add(reading);
  }

 private:
  NamedSummary named_;
  ReadingSummary readings_;
  bool is_first_pass_ = true;
};

RankResult summarise_all_attempts(const model::RecordedJob& run, const model::Roster& roster,
                                  const Result& result, const RankResult& in_main) {
  RankResult whole = in_main;
  if (!in_main.is_recorded()) return whole;
  whole.total_time = 0;
  whole.dropped = 0;
  std::optional<HostFigures> host;
  std::vector<const model::Process*> processes;
  for (const AttemptOutline& outline : result.attempts) {
    const auto& by_rank = roster.attempts[outline.number - 1].ranks;
    if (!outline.is_in_statistics || !by_rank.contains(whole.rank)) continue;
    processes.push_back(by_rank.at(whole.rank));
    const RankResult& in_attempt = *std::ranges::lower_bound(
        attempt_numbered(result, outline.number).ranks, whole.rank, {}, &RankResult::rank);
    whole.total_time = whole.total_time.value_or(0) + in_attempt.total_time.value_or(0);
    whole.dropped = whole.dropped && in_attempt.dropped
                        ? std::optional(*whole.dropped + *in_attempt.dropped)
                        : std::nullopt;
    whole.thread_names.insert(in_attempt.thread_names.begin(), in_attempt.thread_names.end());
    if (in_attempt.host) (host ? *host : host.emplace()).add(in_attempt.host->figures);
    if (in_attempt.steps && !whole.unknown_waiting)
      whole.unknown_waiting = in_attempt.unknown_waiting;
    if (std::cmp_greater(outline.number, roster.latest() + 1)) continue;
    whole.state = in_attempt.state;
    whole.exit = in_attempt.exit;
    whole.pid = in_attempt.pid;
    whole.hostname = in_attempt.hostname;
    whole.node = in_attempt.node;
    whole.open_ranges = in_attempt.open_ranges;
  }
  if (processes.size() == 1) return whole;
  if (host) (whole.host ? *whole.host : whole.host.emplace()).figures = *host;
  AllAttemptsSummary::summarise(run, processes, whole);
  // Only the analysis of an attempt can take the wait from its kernels.
  if (in_main.steps && in_main.gpu.detail && in_main.steps_timed_on_gpu == 0) {
    whole.steps = in_main.steps;
    whole.phases = in_main.phases;
  }
  if (whole.unknown_waiting) whole.phases[model::comm_wait].reset();
  return whole;
}

std::string describe_coverage(const Result& result) {
  std::vector<int> joined;
  for (const AttemptOutline& each : result.attempts) {
    if (each.is_in_statistics) joined.push_back(each.number);
  }
  return fmt::format(
      "The ranks were started {} times. Findings and statistics are of all attempts{}; throughput, "
      "GPU time and the page's map are of attempt {}. --attempt N picks one.",
      result.attempts.size(),
      joined.size() == result.attempts.size()
          ? ""
          : fmt::format(", but the ranks' only of {}, with this world size",
                        attempts_named(joined)),
      result.main.number);
}

}  // namespace

AttemptOutline outline_of(const AttemptResult& attempt, int world_size) {
  AttemptOutline outline{attempt.number, attempt.restart, world_size};
  std::vector<double> medians;
  for (const RankResult& rank : attempt.ranks) {
    outline.seconds = std::max(outline.seconds, rank.total_time);
    if (!rank.steps) continue;
    outline.steps = std::max(outline.steps, rank.steps->count);
    outline.step_seconds += rank.steps->total;
    medians.push_back(rank.steps->median);
  }
  if (!medians.empty()) {
    outline.step_seconds /= static_cast<double>(medians.size());
    outline.step_time = median_of(std::move(medians));
  }
  if (const Finding* fatal = first_fatal(attempt.findings)) outline.ending = fatal->kind;
  return outline;
}

void cover_whole_job(const model::RecordedJob& run, const model::Roster& roster, Result& result) {
  for (AttemptOutline& each : result.attempts)
    each.is_in_statistics = each.world_size == roster.main_attempt().world_size;
  if (result.other_attempts.empty()) {
    if (roster.attempts.size() == 1) return;
    result.notes.push_back(
        fmt::format("This is attempt {} of {}.", result.main.number, roster.attempts.size()));
    return;
  }
  std::vector<RankResult> ranks(result.main.ranks.size());
  base::for_each_in_parallel(ranks.size(), [&](std::size_t place) {
    ranks[place] = summarise_all_attempts(run, roster, result, result.main.ranks[place]);
  });
  result.main.ranks = std::move(ranks);
  result.main.findings = join_findings(result, static_cast<int>(roster.latest() + 1));
  if (has_kind(result.main.findings, FindingKind::straggler))
    result.main.straggler_search = {SearchOutcome::found};
  result.notes.push_back(describe_coverage(result));
}

void note_other_failure(Result& result) {
  for (const AttemptResult& attempt : std::views::reverse(result.other_attempts)) {
    if (const Finding* fatal = first_fatal(attempt.findings))
      return result.notes.push_back(
          fmt::format("Attempt {}: {}", attempt.number, fatal->message.text()));
  }
}

}  // namespace trainprof::analysis
