#include "nsys/session.hpp"

#include <sstream>

#include "base/text.hpp"
#include "nsys/diagnostics.hpp"
#include "nsys/keeper.hpp"
#include "nsys/variables.hpp"

namespace trainprof::nsys {
namespace {

std::string find_nsys(const launch::Environment& environment) {
  try {
    return launch::find_program("nsys", environment);
  } catch (const launch::ExecError&) {
    throw base::Error(
        "--backend nsys needs Nsight Systems, and there is no nsys on PATH. It comes with the CUDA "
        "toolkit, in its bin folder. To install it alone, use `apt install nsight-systems-cli` "
        "with NVIDIA's repository, or https://developer.nvidia.com/nsight-systems. "
        "--backend native needs no other program.");
  }
}

launch::Environment environment_of_job(const config::Settings& settings) {
  launch::Environment environment = launch::current_environment();
  for (const auto& [name, value] : settings.env) environment[name] = value;
  return environment;
}

}  // namespace

void require_nsys(const launch::Environment& environment) { find_nsys(environment); }

struct Session::State {
  State(const config::Settings& settings, const launch::Environment& environment)
      : keeper(settings, find_nsys(environment), environment),
        variables(environment, keeper.ask(Keeper::Request::launch)) {}

  Keeper keeper;
  Variables variables;
};

// The gate has blocked the signals, and the keeper inherits that.
Session::Session(const config::Settings& settings, const launch::SignalGate& /*signals*/)
    : state_(std::make_unique<State>(settings, environment_of_job(settings))) {
  std::istringstream notes(state_->keeper.ask(Keeper::Request::notes));
  for (std::string note; std::getline(notes, note);) base::say(note);
}

Session::~Session() = default;

void Session::attach(std::vector<launch::Command>& commands) {
  for (launch::Command& command : commands) state_->variables.add_to(command.environment);
}

pid_t Session::keeper() const { return state_->keeper.pid(); }

void Session::start(const std::filesystem::path& report) {
  state_->keeper.ask(Keeper::Request::start, std::filesystem::absolute(report));
}

std::map<pid_t, std::uint64_t> Session::stop() {
  return events_by_process(state_->keeper.ask(Keeper::Request::stop));
}

}  // namespace trainprof::nsys
