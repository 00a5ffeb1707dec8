#include "session/reservation.hpp"

#include <fmt/chrono.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "cluster/launcher_task.hpp"
#include "cluster/meeting.hpp"
#include "launch/spawn.hpp"

namespace trainprof::session {
namespace {

std::string default_name(const cluster::Membership& membership) {
  if (membership.default_session) return *membership.default_session;
  if (const auto job = cluster::scheduler_job(launch::current_environment())) return *job;
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  return fmt::format("{:%Y%m%d-%H%M%S}", *::localtime_r(&now, &local));
}

std::string output_for(const config::Settings& settings, const std::string& session) {
  return settings.output.value_or("trainprof-runs/" + session);
}

recording::Seat seat_of(const cluster::Membership& membership) {
  return {membership.job_key, membership.launch, membership.node,
          membership.role != cluster::Role::follower, membership.may_return};
}

// A default name is numbered until both it and its default folder are free. The nodes of a job
// come to the same number, since each finds the same earlier runs.
std::optional<control::SessionClaim> claim_name(config::Settings& settings,
                                                const cluster::Membership& membership) {
  const recording::Seat seat = seat_of(membership);
  const std::string member = seat.is_leader ? "" : seat.node;
  if (settings.session) return control::SessionClaim::take(*settings.session, member);
  const std::string stem = default_name(membership);
  for (int number = 1;; ++number) {
    settings.session = number == 1 ? stem : fmt::format("{}-{}", stem, number);
    auto claim = control::SessionClaim::take(*settings.session, member);
    const bool may_use_folder =
        settings.output || settings.force_overwrite ||
        !recording::would_refuse({output_for(settings, *settings.session)}, seat);
    if (claim && may_use_folder) return claim;
  }
}

std::nullopt_t go_unrecorded(std::string_view reason) {
  base::say(fmt::format("nothing will be recorded, but the job goes on: {}", reason));
  return std::nullopt;
}

}  // namespace

void resolve_defaults(config::Settings& settings) {
  if (!settings.session)
    settings.session =
        default_name(cluster::find_membership(settings, launch::current_environment()));
  settings.output = output_for(settings, *settings.session);
}

std::optional<Reservation> reserve(config::Settings& settings, cluster::Membership membership) {
  base::Fd node_listener = cluster::take_role(membership);
  std::optional<Reservation> reservation;
  try {
    if (auto claim = claim_name(settings, membership)) {
      reservation = {std::move(*claim)};
      reservation->board = agent::create_board(reservation->claim.board());
      reservation->rank_listener =
          base::listen_at(reservation->claim.rank_socket(), SOCK_SEQPACKET);
      reservation->control_listener =
          base::listen_at(reservation->claim.control_socket(), SOCK_STREAM);
      if (membership.role == cluster::Role::leader && membership.is_on_one_host)
        node_listener =
            base::listen_at(control::node_socket(settings.session.value()), SOCK_STREAM);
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
    reservation->folder =
        std::make_unique<recording::RunFolder>(recording::RunPaths{settings.output.value()},
                                               settings.force_overwrite, seat_of(membership));
  } catch (const recording::DiskFull&) {
    return go_unrecorded(fmt::format("there is no space left for {}", settings.output.value()));
  }
  reservation->membership = std::move(membership);
  reservation->node_listener = std::move(node_listener);
  return reservation;
}

}  // namespace trainprof::session
