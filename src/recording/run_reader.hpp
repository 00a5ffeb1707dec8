// Opens a run: whole, damaged, or still being written. It changes nothing, and what it could not
// read is in the job's notes and the processes' tallies.
#pragma once

#include "model/job.hpp"
#include "recording/run_folder.hpp"

namespace trainprof::recording {

// Throws Error if the folder is no run.
model::RecordedJob open_run(const RunPaths& paths);

// For the session that has just written the run, which knows more than a full disk could take.
model::RecordedJob open_finished_run(const RunPaths& paths, model::Job job,
                                     const std::vector<model::Process>& processes);

}  // namespace trainprof::recording
