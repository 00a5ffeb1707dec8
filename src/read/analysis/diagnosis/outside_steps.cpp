// What takes long, and much of the job's time, before its first step or after its last.
#include <fmt/ranges.h>

#include "analysis/diagnosis/diagnosis.hpp"
#include "analysis/diagnosis/rule_helpers.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

// Every job has to start and end, and in a short one that is most of its time.
constexpr double min_seconds_outside_steps = 30;

bool is_long_in_job(const TimeBreakdown& time, double seconds) {
  return seconds >= std::max(min_seconds_outside_steps, min_lost_share * time.wall_seconds);
}

double seconds_of(const TimeBreakdown& time, TimeUse use) {
  return time.share(use).value_or(0) * time.wall_seconds;
}

std::string takes(std::string_view what, const TimeBreakdown& time, double seconds) {
  return fmt::format("{} takes {}, which is {} of the job.", what, base::format_seconds(seconds),
                     percent(seconds / time.wall_seconds));
}

std::string advice_on_startup(std::string_view part, bool has_resumed) {
  if (part == "imports") return "Put the Python environment on a local disk, or into one image.";
  if (part == "rendezvous")
    return "The ranks wait for the last one to join. Look for a node that starts late.";
  if (part == "compile")
    return "Keep TORCHINDUCTOR_CACHE_DIR between runs, so that compiled code is reused.";
  if (part == "launcher") return "Look at what the command does before it starts the ranks.";
  if (part == "data")
    return has_resumed ? "If the job skips batches as it resumes, save the loader's state with the "
                         "checkpoint."
                       : "The first batch is slow to come. Look at what the dataset opens, indexes "
                         "or shuffles first.";
  if (part == "warmup") return "Look at what only the first step does, such as autotuning.";
  return "Look at what the job does before its first step, such as loading weights.";
}

std::optional<Finding> find_long_startup(const AttemptResult& attempt, const TimeBreakdown& time) {
  const double seconds = seconds_of(time, TimeUse::startup);
  if (!is_long_in_job(time, seconds)) return std::nullopt;
  Finding finding{.kind = FindingKind::overhead, .cause = Cause::startup, .lost_seconds = seconds};
  std::vector<StartupPart> parts = time.startup_parts;
  std::ranges::stable_sort(parts, std::greater{}, &StartupPart::seconds);
  std::vector<std::string> large;
  for (const StartupPart& part : parts) {
    finding.evidence.emplace_back(fmt::format("{}_seconds", part.name), part.seconds);
    if (part.seconds >= seconds / 10)
      large.push_back(fmt::format("{} {}", base::format_seconds(part.seconds), part.label));
  }
  finding.message = {
      takes("Start-up", time, seconds),
      large.empty() ? "" : fmt::format("That is mainly {}.", fmt::join(large, ", "))};
  const bool has_resumed = std::ranges::any_of(attempt.ranks, [](const RankResult& rank) {
    return model::find_fact(rank.facts, "startup.loaded_state") != "0";
  });
  finding.advice = advice_on_startup(parts.empty() ? "" : parts.front().name, has_resumed);
  return finding;
}

std::optional<Finding> find_long_shutdown(const TimeBreakdown& time) {
  const double seconds = seconds_of(time, TimeUse::shutdown);
  if (!is_long_in_job(time, seconds)) return std::nullopt;
  return Finding{.kind = FindingKind::overhead,
                 .cause = Cause::shutdown,
                 .lost_seconds = seconds,
                 .message = {takes("Ending after the last step", time, seconds)},
                 .advice = "Look at what the job does after its loop, such as uploading results."};
}

// Within the steps, that phase has a finding of its own if it costs enough.
std::optional<Finding> find_outside_steps(const AttemptResult& attempt, const TimeBreakdown& time,
                                          model::Phase phase) {
  const auto mean_seconds = [&](model::Phase each) {
    double seconds = 0;
    for (const RankResult& rank : attempt.ranks)
      seconds += rank.phases[each].value_or(Stats{}).total;
    return seconds / static_cast<double>(attempt.ranks.size());
  };
  // In a job that does not train, evaluating is the work.
  if (attempt.ranks.empty() || mean_seconds(model::backward) <= 0) return std::nullopt;
  const bool is_eval = phase == model::eval;
  const double all = seconds_of(time, is_eval ? TimeUse::eval : TimeUse::checkpoint);
  const double seconds = all - mean_seconds(phase);
  if (!is_long_in_job(time, seconds)) return std::nullopt;
  return Finding{.kind = FindingKind::overhead,
                 .cause = phase,
                 .lost_seconds = seconds,
                 .message = {takes(fmt::format("{} before the first step or after the last",
                                               is_eval ? "Evaluating" : "Saving"),
                                   time, seconds)},
                 .advice = is_eval ? "Evaluate on fewer samples, or in a smaller job of its own."
                                   : "Save less state, or to faster storage."};
}

}  // namespace

std::vector<Finding> diagnose_outside_steps(const Result& result) {
  if (!result.time_breakdown) return {};
  const TimeBreakdown& time = *result.time_breakdown;
  std::vector findings{find_long_startup(result.main, time)};
  // After a failure, that time holds the step that never ended.
  const bool has_failed = has_kind(result.main.findings, FindingKind::crash) ||
                          has_kind(result.main.findings, FindingKind::hang);
  if (!has_failed && !result.is_live && result.attempts.size() <= 1 &&
      seconds_of(time, TimeUse::compute) > 0)
    findings.push_back(find_long_shutdown(time));
  // The breakdown also has the steps of other attempts.
  if (result.attempts.size() <= 1 && time.is_whole_job) {
    for (const model::Phase phase : {model::eval, model::checkpoint})
      findings.push_back(find_outside_steps(result.main, time, phase));
  }
  std::vector<Finding> found;
  for (std::optional<Finding>& finding : findings) {
    if (finding) found.push_back(std::move(*finding));
  }
  return found;
}

}  // namespace trainprof::analysis
