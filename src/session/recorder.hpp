// Records a job that has started, and answers commands about it until its report is written.
#pragma once

#include "agent/agent.hpp"
#include "control/server.hpp"
#include "launch/supervisor.hpp"
#include "session/reservation.hpp"
#include "session/session.hpp"

namespace trainprof::session {

class Recorder {
 public:
  Recorder(Reservation reservation, model::Job job, const launch::Supervisor& supervisor,
           agent::Director& director, agent::AgentOptions options);

  void finish(const launch::Outcome& outcome, const config::Settings& settings,
              const Reporter& reporter);

 private:
  const recording::RunPaths& paths() const { return reservation_.folder->paths(); }
  agent::AgentOptions connected(agent::AgentOptions options) const;
  control::Status answer(const control::Request& request);
  void flush(std::unique_lock<std::mutex>& lock);
  void wait_for_backend(std::unique_lock<std::mutex>& lock);
  void stop(bool ends_job, std::unique_lock<std::mutex>& lock);

  Reservation reservation_;
  const std::filesystem::path output_;
  const model::Job job_;
  const launch::Supervisor& supervisor_;
  agent::Agent agent_;

  std::mutex ending_;
  std::condition_variable has_ended_;
  std::optional<control::Status> last_status_;
  control::Server server_;  // last, since its threads use the rest
};

}  // namespace trainprof::session
