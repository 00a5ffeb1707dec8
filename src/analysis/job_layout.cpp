#include "analysis/job_layout.hpp"

namespace trainprof::analysis {

model::FactsByRank facts_by_rank(const model::Attempt& attempt) {
  model::FactsByRank facts;
  for (const auto& [rank, process] : attempt.ranks) facts[rank] = &process->facts;
  return facts;
}

model::FoundLayout job_layout(const model::Job& job, const model::Attempt& attempt) {
  return model::find_layout(model::given_topology(job.settings), facts_by_rank(attempt),
                            attempt.world_size);
}

model::FoundLayout job_layout(const model::RecordedJob& run) {
  const model::Roster roster = model::make_roster(run);
  return job_layout(run.job, roster.main_attempt());
}

}  // namespace trainprof::analysis
