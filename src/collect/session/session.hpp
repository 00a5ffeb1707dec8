// One `trainprof run`, from reserving its name to the job's report.
#pragma once

#include "config/settings.hpp"
#include "model/job.hpp"
#include "recording/pinned_folder.hpp"

namespace trainprof::session {

struct Reporter {
  int fd = -1;  // where the verdict is printed
  // Writes a run's report files. It offers the verdict as soon as it has one, and again when that
  // can name the files. It may be left behind at any point.
  using Offer = std::function<void(std::string verdict)>;
  std::function<void(const recording::PinnedFolder&, model::RecordedJob, const Offer&)> write;
};

// Throws the Error that run_session would for ranks or a layout that do not fit the job.
void check_plan(const config::Settings& settings);

// Returns the job's exit status. Throws Error only while the job has not started: after that, a
// fault of ours is a message and nothing more.
int run_session(config::Settings settings, const Reporter& reporter);

}  // namespace trainprof::session
