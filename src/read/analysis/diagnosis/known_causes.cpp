// Names the cause of a finding where the loop's facts explain at least half of it: loader workers
// that start again and again, a slow validation loader, or waiting for a save in the background.
#include <fmt/format.h>

#include "analysis/diagnosis/advice.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

// Of several, it is the costliest. Null if there is none.
Finding* finding_explained_by(AttemptResult& attempt, model::Phase phase, const auto& seconds_in) {
  Finding* explained = nullptr;
  for (Finding& finding : attempt.findings) {
    if (finding.cause != phase || !finding.lost_seconds) continue;
    const double seconds = seconds_in(facts_of(attempt, finding.ranks));
    if (seconds > 0 && 2 * seconds >= *finding.lost_seconds &&
        (explained == nullptr || explained->lost_seconds < finding.lost_seconds))
      explained = &finding;
  }
  return explained;
}

// The first start is needed. That of the training loader is usually in step 1, and not counted.
double restart_seconds(const model::LoaderFacts& loader, bool may_count_first) {
  const std::uint64_t least = may_count_first || loader.has_persistent_workers == true ? 2 : 1;
  return loader.worker_starts >= least ? loader.worker_startup_seconds.value_or(0) : 0;
}

void add_worker_starts(const model::LoaderFacts& loader, std::string_view what, Finding& finding) {
  const std::uint64_t starts = loader.worker_starts.value_or(1);
  const double seconds = loader.worker_startup_seconds.value_or(0) / static_cast<double>(starts);
  finding.message.add(fmt::format("{}: {}, of {}.", what, base::counted(starts, "start"),
                                  base::format_seconds(seconds)));
  finding.advice = loader.has_persistent_workers.value_or(false)
                       ? "They are persistent, but the DataLoader itself is made anew. Make it "
                         "once, before the loop."
                       : "Keep them with DataLoader(persistent_workers=True).";
  finding.evidence.emplace_back("worker_starts", evidence_value(std::size_t{starts}));
  finding.evidence.emplace_back("worker_startup_seconds", seconds);
}

void explain_loading(AttemptResult& attempt) {
  Finding* const finding = finding_explained_by(
      attempt, model::data, [](const auto& facts) { return restart_seconds(facts.loader, false); });
  if (finding == nullptr) return;
  const model::TrainingFacts facts = facts_of(attempt, finding->ranks);
  const bool is_each_step = facts.loader.has_new_iterator_each_step.value_or(false);
  finding->cause = Cause::worker_startup;
  add_worker_starts(facts.loader,
                    is_each_step ? "The loader's workers start again in each step"
                                 : "The loader's workers start again with each epoch",
                    *finding);
  if (is_each_step) finding->advice = advice_on_loader(facts);
}

void explain_evaluation(AttemptResult& attempt) {
  const auto restarting = [](const auto& facts) {
    return restart_seconds(facts.eval_loader, true);
  };
  const auto waiting = [](const auto& facts) { return facts.eval_loader.wait_seconds.value_or(0); };
  if (Finding* const restarts = finding_explained_by(attempt, model::eval, restarting)) {
    add_worker_starts(facts_of(attempt, restarts->ranks).eval_loader,
                      "The validation loader's workers start again each time", *restarts);
  } else if (Finding* const waits = finding_explained_by(attempt, model::eval, waiting)) {
    const model::TrainingFacts facts = facts_of(attempt, waits->ranks);
    waits->message.add("Most of it is waiting for the validation loader.");
    waits->advice = advice_on_eval_loader(facts);
    waits->evidence.emplace_back("loader_wait_seconds", waiting(facts));
  }
}

// Whether `steps` are most of the finding's. A full list says nothing of later steps.
bool is_mostly_in(const Finding& finding, std::span<const std::uint64_t> steps) {
  if (steps.empty() || !finding.steps) return false;
  const bool is_full = steps.size() >= model::most_steps_awaiting_save;
  const auto count_between = [&](std::uint64_t first, std::uint64_t last) {
    const std::vector<std::uint64_t>& marked = finding.marked_steps;
    first = std::max(first, finding.steps->first);
    last = std::min(last, finding.steps->last);
    if (first > last) return std::ptrdiff_t{0};
    if (marked.empty()) return static_cast<std::ptrdiff_t>(last - first + 1);
    return std::ranges::upper_bound(marked, last) - std::ranges::lower_bound(marked, first);
  };
  const auto shared = std::ranges::count_if(
      steps, [&](std::uint64_t step) { return count_between(step, step) > 0; });
  return 2 * shared > count_between(0, is_full ? steps.back() : finding.steps->last);
}

// The script waits by its own means, such as a thread's join(), so no phase need show it.
void explain_by_earlier_save(const AttemptResult& attempt, Finding& finding) {
  if (finding.cause != model::other && finding.cause != model::checkpoint) return;
  if (!is_mostly_in(finding, facts_of(attempt, finding.ranks).steps_awaiting_save)) return;
  finding.cause = model::checkpoint;
  finding.message.add("Each save waits for the one before, which is still being written.");
  finding.advice = "Saving is in the background already. Save less often, or to faster storage.";
}

}  // namespace

void name_known_causes(AttemptResult& attempt) {
  explain_loading(attempt);
  explain_evaluation(attempt);
  for (Finding& finding : attempt.findings) explain_by_earlier_save(attempt, finding);
}

}  // namespace trainprof::analysis
