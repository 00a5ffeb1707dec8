#include "session/session.hpp"

#include <sys/resource.h>

#include "base/clock.hpp"
#include "base/processes.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "config/options.hpp"
#include "launch/supervisor.hpp"
#include "nsys/session.hpp"
#include "session/job_commands.hpp"
#include "session/live_session.hpp"
#include "session/plan.hpp"

namespace trainprof::session {
namespace {

// The agent does best with two descriptors a process. The job has started, and keeps its own limit.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

launch::Environment user_environment(const config::Settings& settings) {
  launch::Environment environment = launch::current_environment();
  for (const auto& [name, value] : settings.env) environment[name] = value;
  return environment;
}

launch::Command user_command(const config::Settings& settings) {
  launch::Command command{.program = settings.command.front(),
                          .arguments = settings.command,
                          .environment = user_environment(settings)};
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
                std::filesystem::create_directories(paths.capture(capture));
                nsys.start(paths.capture(capture) / (paths.host_stem() + ".nsys-rep"));
              },
          .stop = [&nsys] { return nsys.stop(); }};
}

model::Job describe_job(const config::Settings& settings, const cluster::Membership& membership,
                        std::optional<int> world_size) {
  const base::Secrets secrets(user_environment(settings), settings.command);
  model::Job job{.session = settings.session,
                 .command = secrets.mask_command(settings.command),
                 .settings = config::named_values(settings),
                 .hosts = {base::host_name()},
                 .started_wall_ns = base::wall_ns(),
                 .expected_world_size = world_size,
                 .notes = settings.notes,
                 .key = membership.job_key,
                 .expected_nodes = membership.nodes};
  job.notes.insert(job.notes.end(), membership.notes.begin(), membership.notes.end());
  job.nodes = {{.name = membership.node,
                .host = base::host_name(),
                .launch = membership.launch,
                .is_leader = membership.role != cluster::Role::follower,
                .wall_offset_ns = base::wall_ns() - base::monotonic_ns()}};
  return job;
}

// Without running destructors, since threads are still at work.
[[noreturn]] void exit_at_once(const launch::Outcome& outcome, bool is_stalled) {
  if (is_stalled) base::leave_descriptors_to_child();
  if (outcome.died_of_control_c) launch::raise_unblocked(SIGINT);
  std::_Exit(outcome.exit_code);
}

// Calls on the run's folder have a deadline each. This covers anything else that blocks on that
// file system, such as a message to a log file there.
std::jthread start_exit_watchdog(LiveSession& session, const launch::Outcome& outcome) {
  using namespace std::chrono_literals;
  static constexpr auto period = 100ms;
  return base::repeat(period, [&, waited = 0ms, stalled = 0ms]() mutable {
    if (!session.has_awaited_nodes()) waited += period;  // until then, the job goes on elsewhere
    stalled = session.is_folder_stalled() ? stalled + period : 0ms;
    if (waited > 9s && stalled > 4s) exit_at_once(outcome, true);
  });
}

launch::Outcome run_recorded(const config::Settings& settings, launch::Command command,
                             agent::CapturePlan plan, Reservation reservation,
                             const launch::SignalGate& signals, config::ReportMode report_mode,
                             const Reporter& reporter) {
  recording::RunStore& store = *reservation.store;
  model::Job job = describe_job(settings, reservation.membership, plan.world_size);
  for (const std::string& note : reservation.membership.notes) base::say(note);
  if (reservation.stall_note) job.notes.push_back(*reservation.stall_note);
  plan.has_other_nodes = reservation.membership.role != cluster::Role::alone;
  // nsys stores the environment of the ranks, which have no use for the secret.
  if (plan.has_other_nodes) command.environment.erase(cluster::token_variable);
  agent::AgentOptions options{
      .max_detail_bytes = settings.max_detail,
      .environment = command.environment,
      .expected_world_size = plan.world_size,
      .samples_network = settings.nic_metrics && settings.backend != config::Backend::nsys,
      .sample_rate = settings.sample_rate};
  for (const std::string& note : inject(command.environment, settings, reservation)) {
    base::say(note);
    job.notes.push_back(note);
  }

  std::optional<nsys::Session> nsys;
  std::optional<agent::CaptureController> controller;
  std::optional<launch::Supervisor> supervisor;
  try {
    std::vector<launch::Command> commands = job_commands(command, settings);
    std::optional<agent::Collector> collector;
    if (settings.backend == config::Backend::nsys) {
      nsys.emplace(settings, user_environment(settings), signals).attach(commands);
      collector =
          collector_for(*nsys, {std::filesystem::absolute(store.paths().root), store.paths().part});
    }
    controller.emplace(std::move(reservation.board), std::move(plan), std::move(collector));
    // Beforehand: a job that begins with `rm -r` on the folder fails if a file appears meanwhile.
    job.captures = controller->captures();
    base::say_if_fails([&] { store_manifest(store, job); });
    supervisor.emplace(commands, signals, nsys ? nsys->keeper() : 0);
  } catch (...) {
    reservation.mailbox = {};
    store.attempt(&recording::RunFolder::discard);
    throw;
  }
  raise_descriptor_limit();
  std::optional<LiveSession> session;
  base::say_if_fails([&] {
    session.emplace(settings, std::move(reservation), std::move(job), *supervisor, *controller,
                    std::move(options));
  });
  launch::Outcome outcome =
      supervisor->wait([&] { return session && session->has_living_ranks(); });
  if (!session) return outcome;
  std::jthread watchdog;
  base::say_if_fails([&] {
    if (report_mode != config::ReportMode::full) watchdog = start_exit_watchdog(*session, outcome);
  });
  base::say_if_fails([&] {
    session->finish(outcome, report_mode, reporter,
                    [&] { return launch::is_told_to_end(signals); });
  });
  if (!session->close()) {
    nsys.reset();
    exit_at_once(outcome, session->is_stalled());
  }
  watchdog = {};
  return outcome;
}

}  // namespace

void check_plan(const config::Settings& settings) {
  capture_plan(settings, cluster::find_membership(settings, user_environment(settings)).world_size);
}

int run_session(config::Settings settings, const Reporter& reporter) {
  const config::ReportMode mode = report_mode(settings);
  launch::Command command = user_command(settings);
  cluster::Membership membership = cluster::find_membership(settings, command.environment);
  agent::CapturePlan plan = capture_plan(settings, membership.world_size);
  if (settings.backend == config::Backend::nsys) nsys::require_nsys(command.environment);
  const launch::SignalGate signals;
  std::optional<Reservation> reservation = reserve(settings, std::move(membership));
  if (!reservation) offer_python_package(command.environment);
  const launch::Outcome outcome =
      reservation ? run_recorded(settings, std::move(command), std::move(plan),
                                 std::move(*reservation), signals, mode, reporter)
                  : launch::Supervisor(job_commands(command, settings), signals).wait();
  // A shell leaves its loop only for a command that Ctrl-C killed; it reports 130 all the same.
  if (outcome.died_of_control_c) launch::raise_unblocked(SIGINT);
  return outcome.exit_code;
}

}  // namespace trainprof::session
