#include "session/session.hpp"

#include <sys/resource.h>

#include "base/clock.hpp"
#include "base/processes.hpp"
#include "base/text.hpp"
#include "config/options.hpp"
#include "launch/supervisor.hpp"
#include "session/job_commands.hpp"
#include "session/recorder.hpp"
#include "session/secrets.hpp"

namespace trainprof::session {
namespace {

// The agent holds two descriptors for each process. The job has started, and keeps its own limit.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int run_session(config::Settings settings, const Reporter& reporter) {
  const launch::Environment inherited = launch::current_environment();
  launch::Command command{launch::find_program(settings.command.front(), inherited),
                          settings.command, inherited};
  const launch::SignalGate signals;
  std::optional<Reservation> reservation = reserve(settings);
  if (!reservation)
    return launch::Supervisor(job_commands(command, settings), signals).wait().exit_code;

  model::Job job{.session = settings.session,
                 .command = mask_secrets(settings.command),
                 .settings = config::named_values(settings),
                 .hosts = {base::host_name()},
                 .started_wall_ns = base::wall_ns(),
                 .expected_world_size = expected_world_size(settings),
                 .notes = inject(command.environment, settings, reservation->claim.rank_socket())};
  for (const std::string& note : job.notes) base::say(note);
  agent::AgentOptions options{settings.max_detail, inherited, base::monotonic_ns()};

  std::optional<launch::Supervisor> supervisor;
  try {
    supervisor.emplace(job_commands(command, settings), signals);
  } catch (...) {
    reservation->folder->discard();
    throw;
  }
  raise_descriptor_limit();
  std::optional<Recorder> recorder;
  base::say_if_fails([&] {
    recorder.emplace(std::move(*reservation), std::move(job), *supervisor, std::move(options));
  });
  const launch::Outcome outcome = supervisor->wait();
  if (recorder) base::say_if_fails([&] { recorder->finish(outcome, settings, reporter); });
  return outcome.exit_code;
}

}  // namespace trainprof::session
