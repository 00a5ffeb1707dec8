// The entry point: parses the command line, calls the command, and reports its error.
#include <fcntl.h>

#include <iostream>

#include "base/text.hpp"
#include "commands/commands.hpp"
#include "doctor/doctor.hpp"
#include "launch/spawn.hpp"

namespace trainprof::commands {
namespace {

constexpr int bad_usage = 2;
constexpr int refused_to_start = 125;

// Opens /dev/null on any closed standard stream, or else one of our files would get its number and
// our messages. These close on exec, so the job sees the streams as they were.
void occupy_closed_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

int dispatch(const Invocation& call) {
  switch (call.verb) {
    case Verb::run:
      return run(call.settings);
    case Verb::demo:
      return demo(call.settings);
    case Verb::start:
      return start(call);
    case Verb::stop:
      return stop(call);
    case Verb::status:
      return status(call);
    case Verb::top:
      return top(call);
    case Verb::diff:
      return diff(call);
    case Verb::sessions:
      return sessions(call);
    case Verb::report:
      return report(call);
    case Verb::export_file:
      return export_file(call);
    case Verb::mfu:
      return mfu(call);
    case Verb::topology:
      return topology(call);
    case Verb::doctor:
      return doctor(call);
    case Verb::print_text:
      std::cout << call.text;
  }
  return 0;
}

}  // namespace

int run_program(const std::vector<std::string>& words) {
  const std::vector arguments(words.begin() + (words.empty() ? 0 : 1), words.end());
  occupy_closed_streams();
  std::ios::sync_with_stdio(false);
  try {
    if (const auto exit_code = run_as_wrapper(words)) return *exit_code;
    const int exit_code = dispatch(parse_arguments(arguments));
    if (!std::cout.flush())
      throw base::Error("cannot write to standard output: {}", base::describe_errno());
    return exit_code;
  } catch (const launch::ExecError& error) {
    base::say(error.what());
    return error.exit_code;
  } catch (const std::exception& error) {
    base::say(error.what());
    return !arguments.empty() && arguments.front() == "run" ? refused_to_start : bad_usage;
  }
}

int doctor(const Invocation& call) {
  const std::vector<doctor::NamedCheck> checks = doctor::check_machine();
  if (call.json) {
    doctor::write_json(std::cout, checks);
  } else {
    std::cout << doctor::terminal_text(checks);
  }
  return doctor::count_with(doctor::Status::failed, checks) == 0 ? 0 : 1;
}

}  // namespace trainprof::commands
