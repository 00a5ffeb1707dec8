#include "analysis/time/resume_point.hpp"

#include <sstream>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "model/activity.hpp"

namespace trainprof::analysis {
namespace {

// A file's time comes from its server's clock, and some file systems keep whole seconds only.
constexpr double file_clock_seconds = 1;
// Beside a framework's checkpoint, a smaller file is taken for the job's own bookkeeping.
constexpr double least_state_bytes = 1 << 20;

struct LoadedFile {
  double bytes = 0;
  double written = 0;  // on the wall clock
};

// What an attempt read with torch.load as it began, by when that was written.
struct Loads {
  std::optional<LoadedFile> of_failed;  // the largest from the failed attempt's training
  bool has_older = false;
  bool has_newer = false;    // such as a copy on a local disk
  bool has_buffers = false;  // whose age is unknown
};

double wall_time(const model::Process& process, double seconds) {
  return seconds + base::to_seconds(process.wall_offset_ns);
}

bool has_fact(const model::Attempt& attempt, std::string_view key) {
  return std::ranges::any_of(attempt.ranks, [&](const auto& rank) {
    return model::find_fact(rank.second->facts, key).has_value();
  });
}

// The fact has the bytes and the time of each file. A buffer's time is 0.
Loads loads_of(const model::Attempt& next, double trained_from) {
  Loads loads;
  double began = HUGE_VAL;
  for (const auto& [rank, process] : next.ranks)
    began = std::min(began, wall_time(*process, creation_of(*process)));
  for (const auto& [rank, process] : next.ranks) {
    std::istringstream words(model::find_fact(process->facts, "startup.loaded_files").value_or(""));
    for (LoadedFile file; words >> file.bytes >> file.written;) {
      if (file.written == 0) {
        loads.has_buffers = true;
      } else if (file.written < trained_from) {
        loads.has_older = true;
      } else if (file.written > began) {
        loads.has_newer = true;
      } else if (!loads.of_failed || file.bytes > loads.of_failed->bytes) {
        loads.of_failed = file;
      }
    }
  }
  return loads;
}

// The last step with a save that is surely a checkpoint: a framework's, or one marked by hand.
std::optional<std::uint64_t> last_marked_save(const model::Attempt& attempt,
                                              const AttemptSteps& steps) {
  std::uint64_t last = 0;
  for (const auto& [rank, totals] : steps.ranks) {
    const auto text = model::find_fact(attempt.ranks.at(rank)->facts, "checkpoint.marked_step");
    if (!text) continue;
    // After very many, the rank no longer gives their steps.
    last = std::max<std::uint64_t>(
        last, base::parse_whole_number(*text).value_or(totals.last_checkpoint));
  }
  if (last <= 1) return std::nullopt;  // what is saved before training tells nothing
  return last > attempt.last_step() ? after_last_step : last;
}

// The step whose save wrote a file at `moment`, which is on the process's clock.
std::uint64_t step_that_saved(const model::RecordedJob& run, const model::Process& process,
                              const StepTotals& totals, double moment) {
  // A save in the background ends long after its step.
  const bool may_be_late = model::find_fact(process.facts, "checkpoint.in_background") == "1";
  std::optional<std::uint64_t> saving;
  double least_distance = HUGE_VAL;
  std::optional<std::uint64_t> under_way;
  const auto consider = [&](std::uint64_t number, double begin, double end, bool has_saved) {
    if (!under_way && moment < end) {
      // A live view lacks the earlier steps.
      const double progress = std::clamp((moment - totals.begin) / (begin - totals.begin), 0., 1.);
      under_way = moment >= begin || !std::isfinite(progress)
                      ? number
                      : static_cast<std::uint64_t>(progress * static_cast<double>(number));
    }
    const double distance = std::max({begin - moment, moment - end, 0.0});
    const bool is_in_reach = distance <= file_clock_seconds || (may_be_late && moment > end);
    if (!has_saved || !is_in_reach || distance > least_distance) return;
    saving = number;
    least_distance = distance;
  };
  model::EventSink ignored;
  replay_steps(run, process, ignored, [&](const FinishedStep& step) {
    consider(step.host.number, base::to_seconds(step.host.begin_ns),
             base::to_seconds(step.host.end_ns), step.host.phase_ns[model::checkpoint] > 0);
  });
  consider(totals.last_number + 1, totals.end, HUGE_VAL,
           seconds_fact(process, tail_checkpoint_fact) > 0.0);
  const std::uint64_t step = saving.value_or(under_way.value_or(after_last_step));
  return step > totals.last_number ? after_last_step : step;
}

}  // namespace

bool loaded_no_state(const model::Attempt& attempt) {
  return std::ranges::all_of(attempt.ranks, [](const auto& rank) {
    return model::find_fact(rank.second->facts, "startup.loaded_state") == "0";
  });
}

std::optional<ResumePoint> find_resume_point(const model::RecordedJob& run,
                                             const model::Attempt& failed,
                                             const AttemptSteps& steps,
                                             const model::Attempt& next) {
  if (steps.ranks.empty() || !has_fact(next, "startup.loaded_files")) return std::nullopt;
  auto saver = std::ranges::find_if(
      steps.ranks, [](const auto& rank) { return rank.second.last_checkpoint > 0; });
  if (saver == steps.ranks.end()) saver = steps.ranks.begin();
  const model::Process& process = *failed.ranks.at(saver->first);
  const StepTotals& totals = saver->second;

  const Loads loads = loads_of(next, wall_time(process, totals.begin + sum_of(totals.startup)));
  const std::optional<std::uint64_t> marked = last_marked_save(failed, steps);
  if (const auto& file = loads.of_failed; file && (!marked || file->bytes >= least_state_bytes)) {
    return ResumePoint{
        step_that_saved(run, process, totals, file->written - wall_time(process, 0))};
  }
  if (loads.has_newer) return std::nullopt;
  if (marked) {
    const auto died_saving = [](const auto& rank) {
      return model::find_fact(rank.second->facts, model::end_phase_fact) == "checkpoint";
    };
    if (*marked == after_last_step && std::ranges::any_of(failed.ranks, died_saving))
      return std::nullopt;
    return ResumePoint{*marked};
  }
  // All that was seen saved came from torch.save, and torch.load read none of it.
  if (loads.has_buffers || !has_fact(failed, "checkpoint.in_background")) return std::nullopt;
  return ResumePoint{.is_sure = loads.has_older || loaded_no_state(next) ||
                                !has_fact(failed, "checkpoint.took_state_dict")};
}

}  // namespace trainprof::analysis
