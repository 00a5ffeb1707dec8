#include "session/session.hpp"

#include <sys/resource.h>

#include "base/clock.hpp"
#include "base/processes.hpp"
#include "base/text.hpp"
#include "config/options.hpp"
#include "launch/supervisor.hpp"
#include "nsys/session.hpp"
#include "session/job_commands.hpp"
#include "session/plan.hpp"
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

launch::Command user_command(const config::Settings& settings) {
  launch::Command command{.program = settings.command.front(),
                          .arguments = settings.command,
                          .environment = launch::current_environment()};
  for (const auto& [name, value] : settings.env) command.environment[name] = value;
  if (settings.working_dir) {
    const std::filesystem::path folder = std::filesystem::absolute(*settings.working_dir);
    command.working_dir = command.environment["PWD"] = folder.lexically_normal();
    if (command.program.find('/') != std::string::npos) command.program = folder / command.program;
  }
  command.program = launch::find_program(command.program, command.environment);
  return command;
}

agent::Collector collector_for(nsys::Session& nsys, const recording::RunPaths& paths) {
  return {.start =
              [&nsys, paths](model::StreamId capture) {
                std::filesystem::create_directory(paths.capture(capture));
                nsys.start(paths.capture(capture) / (base::host_name() + ".nsys-rep"));
              },
          .stop = [&nsys] { return nsys.stop(); }};
}

launch::Outcome run_recorded(const config::Settings& settings, launch::Command command,
                             agent::CapturePlan plan, Reservation reservation,
                             const launch::SignalGate& signals, const Reporter& reporter) {
  model::Job job{.session = settings.session,
                 .command = mask_secrets(settings.command),
                 .settings = config::named_values(settings),
                 .hosts = {base::host_name()},
                 .started_wall_ns = base::wall_ns(),
                 .expected_world_size = plan.world_size,
                 .notes = settings.notes};
  agent::AgentOptions options{
      .max_detail_bytes = settings.max_detail,
      .environment = command.environment,
      .expected_world_size = plan.world_size,
      .samples_network = settings.nic_metrics && settings.backend != config::Backend::nsys};
  for (const std::string& note : inject(command.environment, settings, reservation)) {
    base::say(note);
    job.notes.push_back(note);
  }

  std::optional<nsys::Session> nsys;
  std::optional<agent::Director> director;
  std::optional<launch::Supervisor> supervisor;
  try {
    std::vector<launch::Command> commands = job_commands(command, settings);
    std::optional<agent::Collector> collector;
    if (settings.backend == config::Backend::nsys) {
      nsys.emplace(settings, signals).attach(commands);
      collector =
          collector_for(*nsys, {std::filesystem::absolute(reservation.folder->paths().root)});
    }
    director.emplace(std::move(reservation.board), std::move(plan), std::move(collector));
    supervisor.emplace(commands, signals, nsys ? nsys->keeper() : 0);
  } catch (...) {
    reservation.folder->discard();
    throw;
  }
  raise_descriptor_limit();
  std::optional<Recorder> recorder;
  base::say_if_fails([&] {
    recorder.emplace(std::move(reservation), std::move(job), *supervisor, *director,
                     std::move(options));
  });
  const launch::Outcome outcome = supervisor->wait();
  if (recorder) base::say_if_fails([&] { recorder->finish(outcome, settings, reporter); });
  return outcome;
}

}  // namespace

int run_session(config::Settings settings, const Reporter& reporter) {
  launch::Command command = user_command(settings);
  agent::CapturePlan plan = capture_plan(settings, expected_world_size(settings));
  if (settings.backend == config::Backend::nsys) nsys::require_nsys(command.environment);
  const launch::SignalGate signals;
  std::optional<Reservation> reservation = reserve(settings);
  const launch::Outcome outcome =
      reservation ? run_recorded(settings, std::move(command), std::move(plan),
                                 std::move(*reservation), signals, reporter)
                  : launch::Supervisor(job_commands(command, settings), signals).wait();
  // A shell leaves its loop only for a command that Ctrl-C killed; it reports 130 all the same.
  if (outcome.died_of_control_c) launch::submit_to(SIGINT);
  return outcome.exit_code;
}

}  // namespace trainprof::session
