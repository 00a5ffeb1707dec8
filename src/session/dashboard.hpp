// The running job's figures, for `status`, `top` and Prometheus.
#pragma once

#include "config/settings.hpp"
#include "session/whole_job.hpp"

namespace trainprof::session {

class Dashboard {
 public:
  // Only the leader's writes the Prometheus file.
  Dashboard(WholeJob& /*job*/, const config::Settings& /*settings*/, bool /*is_leader*/) {}

  // Any thread may call.
  control::Figures figures() { return {}; }

  // Several times a second while the node's command runs, on a thread of its own.
  void tick() {}
  // After the last tick, once every node has ended.
  void finish() {}
};

}  // namespace trainprof::session
