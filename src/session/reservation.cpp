#include "session/reservation.hpp"

#include <fmt/chrono.h>
#include <sys/socket.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"

namespace trainprof::session {
namespace {

std::string default_name() {
  for (const auto& [variable, scheduler] :
       {std::pair{"SLURM_JOB_ID", "slurm"}, {"PBS_JOBID", "pbs"}, {"LSB_JOBID", "lsf"}}) {
    const char* text = std::getenv(variable);
    const std::string_view id = text == nullptr ? "" : text;
    if (const auto number = base::parse_whole_number(id.substr(0, id.find('.')))) {
      return fmt::format("{}-{}", scheduler, *number);
    }
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  return fmt::format("{:%Y%m%d-%H%M%S}", *::localtime_r(&now, &local));
}

std::string output_for(const config::Settings& settings, const std::string& session) {
  return settings.output.value_or("trainprof-runs/" + session);
}

// A default name is numbered until both it and its default folder are free.
std::optional<control::SessionClaim> claim_name(config::Settings& settings) {
  if (settings.session) return control::SessionClaim::take(*settings.session);
  const std::string stem = default_name();
  for (int number = 1;; ++number) {
    settings.session = number == 1 ? stem : fmt::format("{}-{}", stem, number);
    auto claim = control::SessionClaim::take(*settings.session);
    const bool may_use_folder =
        settings.output || settings.force_overwrite ||
        !recording::RunPaths{output_for(settings, *settings.session)}.is_occupied();
    if (claim && may_use_folder) return claim;
  }
}

std::nullopt_t go_unrecorded(std::string_view reason) {
  base::say(fmt::format("nothing will be recorded, but the job goes on: {}", reason));
  return std::nullopt;
}

}  // namespace

void resolve_defaults(config::Settings& settings) {
  if (!settings.session) settings.session = default_name();
  settings.output = output_for(settings, *settings.session);
}

std::optional<Reservation> reserve(config::Settings& settings) {
  std::optional<Reservation> reservation;
  try {
    if (auto claim = claim_name(settings)) {
      reservation = {std::move(*claim)};
      reservation->board = agent::create_board(reservation->claim.board());
      reservation->rank_listener =
          base::listen_at(reservation->claim.rank_socket(), SOCK_SEQPACKET);
      reservation->control_listener =
          base::listen_at(control::control_socket(settings.session.value()), SOCK_STREAM);
    }
  } catch (const base::Error& error) {
    return go_unrecorded(error.what());
  }
  resolve_defaults(settings);
  if (!reservation) {
    throw base::Error(
        "session \"{0}\" is already running; choose another name, or end it with: "
        "trainprof stop --session {0} --kill",
        settings.session.value());
  }
  try {
    reservation->folder = std::make_unique<recording::RunFolder>(
        recording::RunPaths{settings.output.value()}, settings.force_overwrite);
  } catch (const recording::DiskFull&) {
    return go_unrecorded(fmt::format("there is no space left for {}", settings.output.value()));
  }
  return reservation;
}

}  // namespace trainprof::session
