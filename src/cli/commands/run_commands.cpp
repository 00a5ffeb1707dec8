// `run` and `demo`, and the wrappers that a run puts before srun or mpirun and before their tasks.
#include <sys/stat.h>

#include <iostream>

#include "base/files.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "commands/commands.hpp"
#include "commands/inputs.hpp"
#include "config/gather.hpp"
#include "config/job_file.hpp"
#include "config/resolve.hpp"
#include "config/yaml.hpp"
#include "launch/spawn.hpp"
#include "launch/supervisor.hpp"
#include "launchers/invitation.hpp"
#include "launchers/shim.hpp"
#include "launchers/task.hpp"
#include "nsys/variables.hpp"
#include "page/page.hpp"
#include "report/json.hpp"
#include "report/terminal.hpp"
#include "session/job_commands.hpp"
#include "session/reservation.hpp"
#include "session/session.hpp"

namespace trainprof::commands {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> if_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored) ? std::optional(file.string()) : std::nullopt;
}

void write_rank_files(const recording::RunPaths& paths, const analysis::Result& result) {
  ::mkdir(paths.telemetry().c_str(), 0777);
  for (const analysis::RankResult& rank : result.main.ranks) {
    if (rank.state == model::RankState::missing) continue;
    base::replace_file(paths.rank_telemetry(rank.rank),
                       [&](std::ostream& out) { report::write_json(out, rank); });
  }
}

session::Reporter reporting_to(int fd) {
  const auto write = [fd](const recording::PinnedFolder& folder, model::RecordedJob job,
                          const session::Reporter::Offer& offer) {
    const recording::RunPaths& paths = folder.named();
    base::say_if_fails([&] { add_captures(paths.root, importers::Detail::analysis, job); });
    const page::Subject subject = page::analyse(job, {paths.root});
    const analysis::Result& result = subject.result;
    const auto offer_with = [&](const std::optional<std::string>& location) {
      offer('\n' + report::terminal_summary(result, location, {base::Colours(fd)}));
    };
    offer_with(std::nullopt);
    const fs::path summary = paths.own_summary();
    base::say_if_fails([&] {
      folder.write([&](const recording::RunPaths& run) {
        base::replace_file(run.own_summary(),
                           [&](std::ostream& out) { report::write_json(out, result); });
        write_rank_files(run, result);
      });
    });
    std::optional<std::string> location = if_present(summary);
    base::say_if_fails([&] {
      const fs::path file = paths.own_page();
      folder.write(
          [&](const recording::RunPaths& run) { page::write_page(run.own_page(), subject); });
      location = file;
    });
    offer_with(location);
  };
  return {fd, write};
}

// Returns whether there were any secrets.
bool redact_secrets(config::Settings& settings) {
  base::Secrets secrets(launch::current_environment(), settings.command);
  for (const auto& [name, value] : settings.env) secrets.add_variable(name, value);
  const config::Settings given = settings;
  settings.command = secrets.redact_command(given.command);
  settings.nsys_args = secrets.redact_command(given.nsys_args);
  for (auto& [name, value] : settings.env) value = secrets.redact_variable(name, value);
  return settings.command != given.command || settings.nsys_args != given.nsys_args ||
         settings.env != given.env;
}

bool is_this_program(const std::string& path) {
  std::error_code ignored;
  return launchers::is_shim(path) || fs::equivalent(path, "/proc/self/exe", ignored);
}

// Restores PATH first: an mpirun that starts its daemons with srun must not run our shim again.
[[noreturn]] void exec_launcher(std::optional<std::string> path, Words words) {
  launch::Command command{.arguments = std::move(words),
                          .environment = launch::current_environment()};
  launchers::remove_shims(command.environment);
  std::string& name = command.arguments.front();
  if (path && !is_this_program(*path)) {
    command.program = *path;
  } else {
    command.program = launch::find_program(fs::path(name).filename(), command.environment);
    if (is_this_program(command.program)) throw launch::ExecError(name, ELOOP);
    // Open MPI takes the folder of a path for its prefix.
    if (name.find('/') != std::string::npos) name = command.program;
  }
  command = launchers::rewrite_launcher_command(command);
  if (const auto invitation = launchers::find_invitation(command.environment);
      invitation && invitation->port != 0)
    nsys::leave_session(command.environment);
  launch::exec_command(command);
}

// Records the task as a node of its own, and returns its status. If the outer trainprof can record
// it, this only prepares its environment, and returns nothing.
std::optional<int> record(launch::Command& task) {
  const auto invitation = launchers::find_invitation(launch::current_environment());
  if (!invitation) throw base::Error("its launcher has passed no variables on");
  config::Settings settings =
      config::settings_of(config::parse_job_file(invitation->settings, launchers::outer_variable));
  settings.command = task.arguments;

  std::error_code ignored;
  const bool is_beside_outer = fs::is_socket(invitation->rank_socket, ignored);
  const auto place = launchers::find_task(task.environment);
  if (is_beside_outer && (invitation->port == 0 || (place && place->is_on_one_host))) {
    session::inject(task.environment, settings,
                    {invitation->rank_socket, invitation->board, settings.output.value()});
    return std::nullopt;
  }
  if (invitation->port == 0)
    throw base::Error("it cannot see {}; put trainprof run after srun", invitation->rank_socket);
  return run(std::move(settings));
}

int exec_task(const Words& words) {
  launch::Command task{.arguments = words, .environment = launch::current_environment()};
  launchers::remove_invitation(task.environment);
  task.program = launch::find_program(words.front(), task.environment);
  const launch::SignalState signals;
  try {
    if (const auto exit_code = record(task)) return *exit_code;
  } catch (const std::exception& error) {
    if (launch::Supervisor::has_started_a_job()) throw;
    base::say(fmt::format("a task is not recorded: {}", error.what()));
    session::offer_python_package(task.environment);
    signals.restore();
  }
  launch::exec_command(task);
}

}  // namespace

int run(config::Settings settings) {
  config::resolve(settings);
  if (!settings.dry_run)
    return session::run_session(std::move(settings), reporting_to(STDERR_FILENO));
  session::check_plan(settings);
  session::resolve_defaults(settings);
  for (const std::string& note : settings.notes) base::say(note);
  if (redact_secrets(settings)) {
    base::say(fmt::format("Secrets are shown as {}; put them back before you run this file.",
                          base::secret_placeholder));
  }
  std::cout << config::to_yaml(settings);
  return 0;
}

int demo(config::Settings settings) {
  if (!settings.command.empty())
    throw base::Error("demo runs a job of its own; for yours, use: trainprof run -- COMMAND");
  settings.command = {session::library_folder() / "demo-job"};
  settings.nproc_per_node = 4;
  std::cout << "Training a small model on 4 ranks, one of which has a fault.\n" << std::flush;
  return session::run_session(std::move(settings), reporting_to(STDOUT_FILENO));
}

std::optional<int> run_as_wrapper(const Words& words) {
  if (!words.empty() && launchers::launcher_named(words[0])) exec_launcher(std::nullopt, words);
  if (words.size() > 3 && words[1] == launchers::shim_word)
    exec_launcher(words[2], {words.begin() + 3, words.end()});
  if (words.size() > 2 && words[1] == launchers::task_word)
    return exec_task({words.begin() + 2, words.end()});
  return std::nullopt;
}

}  // namespace trainprof::commands
