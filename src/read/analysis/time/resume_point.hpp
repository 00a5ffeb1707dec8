// Finds the step of a restarted attempt from which the next one went on, by the files that it
// loaded. A job also saves metrics, predictions and best models, so the last save need not be it.
#pragma once

#include "analysis/time/attempt_time.hpp"

namespace trainprof::analysis {

// Stands for a checkpoint after all steps.
inline constexpr std::uint64_t after_last_step = UINT64_MAX;

struct ResumePoint {
  std::uint64_t step = 0;  // in which the checkpoint was saved; 0 if none that was seen was loaded
  bool is_sure = true;     // or else the job may have resumed from one that it saved unseen
};

// `steps` are those of `failed`. Empty if the ranks' facts do not tell.
std::optional<ResumePoint> find_resume_point(const model::RecordedJob& run,
                                             const model::Attempt& failed,
                                             const AttemptSteps& steps, const model::Attempt& next);

// Whether no rank gave saved state to a model or an optimizer.
bool loaded_no_state(const model::Attempt& attempt);

}  // namespace trainprof::analysis
