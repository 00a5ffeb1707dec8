#include "session/status.hpp"

#include "base/clock.hpp"
#include "model/roster.hpp"

namespace trainprof::session {
namespace {

control::RankStatus describe_rank(int rank, const model::Process& process,
                                  model::StreamId capture) {
  control::RankStatus status{
      .rank = rank,
      .state = std::string(name_of(state_of(process, true))),
      .hostname = process.host,
      .pid = process.pid,
      .events = process.tally(capture).stored,
      .complete = process.tally(capture).lost() == 0 && !process.has_uncounted_loss};
  if (process.last_step > 0) status.step = process.last_step;
  if (!process.has_uncounted_loss) status.dropped = process.total().lost();
  return status;
}

}  // namespace

control::Status describe(const model::Job& job, const agent::Snapshot& snapshot,
                         const std::filesystem::path& output) {
  control::Status status{
      .session = job.session.value_or(""),
      .pid = ::getpid(),
      .output = output,
      .command = job.command.value_or(std::vector<std::string>{}),
      .elapsed = base::to_seconds(base::monotonic_ns() - snapshot.captures.front().begin_ns),
      .exit_code = job.exit_code,
      .capturing = !snapshot.captures.back().end_ns,
      .notes = job.notes};
  const model::Roster roster = model::make_roster(snapshot.processes, job.expected_world_size);
  const model::Attempt& attempt = roster.attempts.back();
  if (attempt.world_size > 0) status.world_size = attempt.world_size;
  for (int rank = 0; rank < attempt.world_size; ++rank) {
    const auto found = attempt.ranks.find(rank);
    status.ranks.push_back(
        found == attempt.ranks.end()
            ? control::RankStatus{rank, std::string(name_of(model::RankState::missing))}
            : describe_rank(rank, *found->second, snapshot.captures.back().id));
  }
  return status;
}

}  // namespace trainprof::session
