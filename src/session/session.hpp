// One `trainprof run`, from reserving its name to the job's report.
#pragma once

#include "config/settings.hpp"
#include "model/job.hpp"
#include "recording/run_paths.hpp"

namespace trainprof::session {

using Reporter = std::function<void(const recording::RunPaths&, const model::RecordedJob&)>;

// Throws the Error that run_session would for ranks or a layout that do not fit the job.
void check_plan(const config::Settings& settings);

// Returns the job's exit status. Throws Error only while the job has not started: after that, a
// fault of ours is a message and nothing more.
int run_session(config::Settings settings, const Reporter& reporter);

}  // namespace trainprof::session
