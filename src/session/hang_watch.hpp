// Notices that the job has stopped making progress, and gathers the evidence.
#pragma once

#include "config/settings.hpp"
#include "session/whole_job.hpp"

namespace trainprof::session {

class HangWatch {
 public:
  HangWatch(WholeJob& /*job*/, const config::Settings& /*settings*/) {}

  // Several times a second while the node's command runs, on a thread of its own.
  void tick() {}
  // After the last tick, and before the report.
  void finish() {}
};

}  // namespace trainprof::session
