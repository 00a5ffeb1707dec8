#include "session/hang_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analysis/failures/hang.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"
#include "report/hang_output.hpp"
#include "session/hang_views.hpp"

namespace trainprof::session {
namespace {

constexpr double least_seconds = 30;
constexpr double least_seconds_before_kill = 300;
constexpr double usual_steps = 20;
constexpr double longest_steps = 3;

using analysis::RankViews;
using model::Presence;
using model::RankView;

std::optional<std::uint64_t> step_under_way(RankViews ranks) {
  std::uint64_t least = UINT64_MAX;
  bool has_begun = false;
  for (const RankView& rank : ranks) {
    if (rank.presence == Presence::running || rank.last_step)
      least = std::min(least, rank.last_step.value_or(0));
    has_begun =
        has_begun || rank.last_step || rank.activity.phase.value_or("comm_wait") != "comm_wait";
    for (const model::Channel& channel : rank.activity.channels)
      has_begun = has_begun || std::ranges::count(channel.latest, "DDP's all_reduce") > 0;
  }
  return has_begun ? std::optional(least + 1) : std::nullopt;
}

template <typename Test>
bool any_that_ran(RankViews before, RankViews now, Test test) {
  for (std::size_t rank = 0; rank < std::min(before.size(), now.size()); ++rank) {
    if (before[rank].presence == Presence::running && test(before[rank], now[rank])) return true;
  }
  return false;
}

bool has_failed_call(const RankView& rank) {
  return std::ranges::any_of(rank.activity.channels,
                             [](const auto& each) { return each.failed.has_value(); });
}

// Fills in all but the times.
model::Hang describe_hang(const control::Status& status, RankViews ranks,
                          model::Diagnosis diagnosis) {
  model::Hang hang{.diagnosis = std::move(diagnosis), .step = step_under_way(ranks)};
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (ranks[rank].presence == Presence::died) hang.dead.push_back(rank);
  }
  const auto witness = std::ranges::find_if(status.ranks, [](const control::RankStatus& rank) {
    return rank.activity && rank.state == model::RankState::running;
  });
  if (witness != status.ranks.end()) {
    hang.witness_rank = witness->rank;
    hang.witness_pid = witness->pid.value_or(0);
  }
  return hang;
}

std::string hang_announcement(const model::Hang& hang) {
  const std::string first = fmt::format(
      "trainprof: The job hangs {}: no progress for {}{}. {}",
      hang.step ? fmt::format("in step {}", *hang.step) : "before its first step",
      base::format_seconds(hang.seconds),
      hang.is_timeout_learned ? " (--hang-timeout sets the limit)" : "", hang.diagnosis.verdict);
  return fmt::format("\n{}\n{}\n", base::wrapped(base::printable(first)),
                     report::place_lines(hang.diagnosis));
}

// Whether every rank that was running has ended another step.
bool has_stepped(RankViews before, RankViews now) {
  return !now.empty() && !any_that_ran(before, now, [](const RankView& then, const RankView& rank) {
    return rank.last_step <= then.last_step;
  });
}

// Whether any is in another step, phase, timer, range or call.
bool has_moved(RankViews before, RankViews now) {
  return any_that_ran(before, now, [](const RankView& then, const RankView& rank) {
    const model::Activity& a = then.activity;
    const model::Activity& b = rank.activity;
    return rank.last_step > then.last_step ||
           (rank.presence == Presence::running && !b.is_leaving &&
            std::tie(a.phase, a.timers, a.ranges, a.channels) !=
                std::tie(b.phase, b.timers, b.ranges, b.channels));
  });
}

// Whether any has died, or a call has failed, with the job still in that step.
bool has_ended_badly(RankViews before, RankViews now) {
  return !has_stepped(before, now) &&
         any_that_ran(before, now, [](const RankView& then, const RankView& rank) {
           return rank.presence == Presence::died ||
                  (has_failed_call(rank) && !has_failed_call(then));
         });
}

// Ticks are further apart than this only when trainprof was suspended, and its job perhaps too.
constexpr double suspension_seconds = 2;
// Long enough for ranks whose collective has failed to show it.
constexpr double confirming_seconds = 1;
constexpr double max_seconds_between_snapshots = 10;
// `top` shows what is stored, and so does the report of a trainprof that is killed.
constexpr double seconds_between_stores = 1;
constexpr std::size_t max_earlier_hangs = 15;

bool has_lost_leader(const control::Status& status) {
  return std::ranges::any_of(status.nodes, [](const control::NodeStatus& node) {
    return node.leader && node.state != control::NodeState::reached;
  });
}

bool is_same_attempt(const control::Status& status, const model::Hang& hang) {
  const auto witness =
      std::ranges::find(status.ranks, hang.witness_rank, &control::RankStatus::rank);
  return witness == status.ranks.end() || witness->state == model::RankState::unknown ||
         witness->pid == hang.witness_pid;
}

double monotonic_seconds() { return base::to_seconds(base::monotonic_ns()); }

}  // namespace

// A checkpoint or an evaluation is part of a step, so the longest step covers the longest pause.
void HangTimeout::learn(const std::vector<RankPace>& paces) {
  learned_.reset();
  for (const RankPace& pace : paces) {
    // Step 1 has the compiling, which does not come again.
    const std::size_t first = pace.step_ns.size() >= pace.last_step ? 1 : 0;
    for (std::size_t index = first; index < pace.step_ns.size(); ++index)
      longest_step_ns_ = std::max(longest_step_ns_, pace.step_ns[index]);
  }
  const auto furthest = std::ranges::max_element(paces, {}, &RankPace::last_step);
  if (furthest == paces.end() || furthest->step_ns.empty()) return;
  std::vector<std::int64_t> times = furthest->step_ns;
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  learned_ = std::max({least_seconds, usual_steps * base::to_seconds(*middle),
                       longest_steps * base::to_seconds(longest_step_ns_)});
}

double HangTimeout::seconds_before_kill() const {
  return given_.value_or(std::max(learned_.value_or(0), least_seconds_before_kill));
}

HangWatch::HangWatch(WholeJob& job, const config::Settings& settings, Clock clock)
    : job_(job),
      clock_(clock ? std::move(clock) : monotonic_seconds),
      timeout_(settings.hang_timeout),
      kills_(settings.kills_on_hang),
      last_tick_(clock_()),
      awake_since_(last_tick_) {}

void HangWatch::tick() {
  if (clock_() - last_tick_ > suspension_seconds || !job_.is_leading()) awake_since_ = clock_();
  if (job_.is_leading()) {
    watch();
  } else if (open_) {
    withdraw("the leading node answers again, and watches the whole job");
  }
  last_tick_ = clock_();
}

void HangWatch::watch() {
  if (open_ && open_->hang.was_killed) return;
  const std::vector<RankPace> paces = job_.pace();
  std::uint64_t steps = 0;
  for (const RankPace& pace : paces) steps += pace.last_step;
  if (std::ranges::any_of(paces, &RankPace::awaits_first_update)) {
    timeout_.learn({});
    steps_ = 0;
  } else if (std::exchange(steps_, steps) != steps) {
    timeout_.learn(paces);
    // Early, since news of a step may be late.
    next_snapshot_ = open_ ? std::min(next_snapshot_, clock_() + confirming_seconds)
                           : clock_() + timeout_.seconds().value_or(0) / 2;
  }
  if (std::ranges::all_of(paces, &RankPace::has_ended)) return;
  if (open_ && !open_->has_moved && !open_->is_final) {
    open_->hang.seconds = clock_() - open_->began;
    if (clock_() - last_store_ >= seconds_between_stores) store();
  }
  if (clock_() < next_snapshot_) return;
  if (open_) {
    recheck_hang(take_snapshot(paces));
  } else if (timeout_.seconds()) {
    check_for_hang(take_snapshot(paces));
  }
}

HangWatch::Snapshot HangWatch::take_snapshot(const std::vector<RankPace>& paces) {
  const double now = clock_();
  control::Reply reply = job_.ask(control::GetStatus{.with_activity = true});
  if (!std::holds_alternative<control::Status>(reply)) return {};
  Snapshot seen{true, control::status_of(std::move(reply))};
  seen.ranks = rank_views(seen.status);
  seen.idle = analysis::idle_time(seen.ranks);
  if (!seen.idle) return seen;
  seen.idle = std::min(*seen.idle, now - awake_since_);
  // A node that is too busy to answer may still be sending its steps.
  for (const RankPace& pace : paces) {
    if (pace.rank >= 0 && pace.rank < std::ssize(seen.ranks) &&
        seen.ranks[pace.rank].presence == Presence::unreachable) {
      seen.idle = std::min(*seen.idle, now - base::to_seconds(pace.active_ns));
    }
  }
  return seen;
}

void HangWatch::check_for_hang(Snapshot seen) {
  const double timeout = timeout_.seconds().value();
  const double idle = seen.idle.value_or(0);
  next_snapshot_ = clock_() + (idle < timeout ? timeout - idle : timeout / 2);
  if (idle < timeout) return;
  model::Diagnosis diagnosis = analysis::diagnose(seen.ranks);
  if (!analysis::is_stuck(seen.ranks, diagnosis)) return;

  model::Hang hang = describe_hang(seen.status, seen.ranks, std::move(diagnosis));
  hang.seconds = idle;
  hang.began = base::to_seconds(base::wall_ns()) - idle;
  hang.timeout = timeout;
  hang.is_timeout_learned = timeout_.is_learned();
  job_.print(hang_announcement(hang));
  if (kills_ && has_lost_leader(seen.status)) {
    job_.warn("The job is not ended, since this node cannot see all of it.");
  } else if (kills_ && idle < timeout_.seconds_before_kill()) {
    job_.warn(fmt::format("The job will be ended after {} without progress.",
                          base::format_seconds(timeout_.seconds_before_kill())));
  }
  open_ = {std::move(hang), seen.ranks, clock_() - idle};
  store();
  next_snapshot_ = clock_() + confirming_seconds;
  kill_if_due(seen);
}

void HangWatch::recheck_hang(const Snapshot& seen) {
  OpenHang& open = open_.value();
  next_snapshot_ = clock_() + std::clamp(open.hang.timeout / 4, confirming_seconds,
                                         max_seconds_between_snapshots);
  if (!seen.is_answered) return;
  if (!is_same_attempt(seen.status, open.hang)) {
    if (earlier_.size() == max_earlier_hangs) earlier_.erase(earlier_.begin());
    earlier_.push_back(std::make_shared<model::Hang>(std::move(open.hang)));
    open_.reset();
    return store();
  }
  open.is_final = open.is_final || has_ended_badly(open.ranks, seen.ranks);
  if (open.is_final || !has_moved(open.ranks, seen.ranks)) {
    open.has_moved = false;
    return kill_if_due(seen);
  }
  // Ranks also move in order to save their state when they are told to end.
  open.is_final = job_.recent().job.interrupted_ns.has_value();
  if (!open.is_final && std::exchange(open.has_moved, true)) return withdraw("the job has gone on");
  next_snapshot_ = clock_() + confirming_seconds;
}

void HangWatch::kill_if_due(const Snapshot& seen) {
  if (!kills_ || seen.idle.value_or(0) < timeout_.seconds_before_kill() ||
      has_lost_leader(seen.status))
    return;
  open_->hang.was_killed = open_->is_final = true;
  store();
  job_.warn("Ending the job, as --on-hang kill asks.");
  job_.ask(control::EndHungJob{});
}

void HangWatch::withdraw(std::string_view why) {
  job_.warn(fmt::format("The hang is withdrawn after {}: {}.",
                        base::format_seconds(open_->hang.seconds), why));
  open_.reset();
  store();
}

void HangWatch::store() {
  std::vector<std::shared_ptr<const model::Hang>> hangs = earlier_;
  if (open_) hangs.push_back(std::make_shared<model::Hang>(open_->hang));
  job_.store_hangs(std::move(hangs));
  last_store_ = clock_();
}

void HangWatch::finish() {
  if (!open_) return;
  if (!open_->is_final && !job_.recent().job.interrupted_ns) {
    const Snapshot seen = take_snapshot({});
    const auto has_exited = [](const model::RankView& rank) {
      return rank.presence == Presence::exited;
    };
    // A job that fails later, for another reason, has gone on too.
    const bool has_gone_on =
        has_stepped(open_->ranks, seen.ranks) ||
        (!has_ended_badly(open_->ranks, seen.ranks) &&
         (has_moved(open_->ranks, seen.ranks) || std::ranges::any_of(seen.ranks, has_exited)));
    if (is_same_attempt(seen.status, open_->hang) && has_gone_on)
      return withdraw("the job has gone on");
  }
  store();
}

}  // namespace trainprof::session
