// A live session's beginning and end.
#include "session/live_session.hpp"

#include "base/clock.hpp"
#include "base/text.hpp"
#include "recording/manifest.hpp"
#include "recording/run_reader.hpp"

namespace trainprof::session {
namespace {

using namespace std::chrono_literals;

constexpr auto watch_pause = 200ms;

// For the other nodes to end. After a failure, the launcher may be waiting for us to end the rest.
constexpr auto patience_after_success = 60s;
constexpr auto patience_after_failure = 3s;
// For a first connection, where the command has ended before there was one.
constexpr auto patience_for_leader = 3s;

// The leader has only some of a process's events, and cannot count what is lost for itself.
model::Process with_losses_as_drops(model::Process process) {
  for (auto& [stream, tally] : process.tallies) tally = {tally.lost(), tally.stored, tally.stored};
  return process;
}

}  // namespace

LiveSession::LiveSession(const config::Settings& settings, Reservation reservation, model::Job job,
                         const launch::Supervisor& supervisor, agent::Director& director,
                         agent::AgentOptions options)
    : settings_(settings),
      supervisor_(supervisor),
      reservation_(std::move(reservation)),
      membership_(reservation_.membership),
      hang_watch_(*this, settings),
      dashboard_(*this, settings, membership_.role != cluster::Role::follower) {
  const recording::RunFolder& folder = *reservation_.folder;
  cluster::Meeting meeting(membership_, settings.session.value(), folder.whole());
  if (membership_.role == cluster::Role::follower) {
    follower_.emplace(std::move(meeting), own_node());
  } else {
    leader_.emplace(std::move(meeting), folder.paths(), view_, own_node());
  }
  view_.set_job(cluster::own_node, job);
  recorder_.emplace(std::move(reservation_.rank_listener), folder, std::move(job), supervisor,
                    director, tapped(std::move(options)),
                    Recorder::ManifestHooks{[this](model::Job& now) { complete(now); },
                                            [this](const model::Job& now) { pass_on(now); }});
  base::say_if_fails([this] { open_doors(); });
}

LiveSession::~LiveSession() {
  watchers_.clear();
  recorder_.value().declare_over();
  server_.reset();
  mailbox_.reset();
  leader_ ? leader_->hang_up() : follower_.value().hang_up();
}

void LiveSession::open_doors() {
  const auto handler = [this](const control::Request& request) { return answer(request); };
  const recording::RunFolder& folder = *reservation_.folder;
  if (reservation_.node_listener)
    base::say_if_fails([&] { leader_.value().listen(std::move(reservation_.node_listener)); });
  if (follower_) follower_->dial();
  server_.emplace(std::move(reservation_.control_listener), handler);
  watchers_.push_back(base::repeat(watch_pause, [this] { hang_watch_.tick(); }));
  watchers_.push_back(base::repeat(watch_pause, [this] { dashboard_.tick(); }));
  watchers_.push_back(base::repeat(1s, [this] { leader_ ? leader_->tick() : tick_as_follower(); }));
  mailbox_.emplace(folder.paths().mailbox(), handler,
                   leader_ ? control::Mailbox::leader_period : control::Mailbox::member_period);
  if (leader_ && !membership_.job_key.empty())
    signpost_.emplace(settings_.session.value(), folder.whole().root);
}

// A secret in a shared folder may be stale for a moment, but a wrong token stays wrong.
void LiveSession::tick_as_follower() {
  constexpr int ticks_before_warning = 3;
  cluster::Follower& follower = follower_.value();
  follower.tick();
  const std::string why = follower.is_connected() ? "" : follower.why_not_connected();
  if (why.starts_with(net::other_secret) && ++refused_ticks_ == ticks_before_warning) {
    print(fmt::format("trainprof: node {} records alone: {}; give all nodes the same {}\n",
                      base::printable(membership_.node), base::printable(why),
                      cluster::token_variable));
  }
}

agent::AgentOptions LiveSession::tapped(agent::AgentOptions options) {
  options.on_telemetry = [this](const model::Process& process, std::vector<model::StepPart> steps) {
    pass_on({process, std::move(steps)});
  };
  options.on_windows = [this](std::vector<agent::SharedWindow> windows) {
    leader_ ? leader_->tell(std::move(windows)) : follower_.value().tell(std::move(windows));
  };
  return options;
}

cluster::OwnNode LiveSession::own_node() {
  return {.answer =
              [this](const control::Request& request) {
                return leader_ ? answer_as_leader(request, true)
                               : as_one_node(recorder_.value().answer(request));
              },
          .follow_windows =
              [this](const agent::WindowNews& news) {
                recorder_.value().agent().follow_other_nodes(news);
              },
          .on_change = [this] { recorder_.value().agent().republish(); }};
}

void LiveSession::complete(model::Job& job) const {
  if (follower_) job.nodes.front().clock_samples = follower_->clock_samples();
  if (leader_) {
    std::set<std::string> others = leader_->hosts();
    others.erase(job.hosts.front());
    job.hosts.resize(1);
    job.hosts.insert(job.hosts.end(), others.begin(), others.end());
  }
  const std::lock_guard lock(hangs_mutex_);
  job.hangs = hangs_;
}

void LiveSession::pass_on(const model::Job& job) {
  view_.set_job(cluster::own_node, job);
  if (follower_) follower_->tell(job);
}

void LiveSession::pass_on(cluster::ProcessNews news) {
  view_.add(cluster::own_node, news);
  if (follower_) follower_->tell(std::move(news));
}

model::RecordedJob LiveSession::recent() const {
  model::RecordedJob run = view_.recent();
  if (supervisor_.is_ending_on_request() && !run.job.interrupted_ns)
    run.job.interrupted_ns = base::monotonic_ns();
  return run;
}

void LiveSession::print(std::string lines) {
  printer_.post([lines = std::move(lines)] { base::write_all(STDERR_FILENO, lines); });
}

void LiveSession::store_hangs(std::vector<std::shared_ptr<const model::Hang>> hangs) {
  std::unique_lock lock(hangs_mutex_);
  const bool is_new = hangs.size() > hangs_.size();
  hangs_ = std::move(hangs);
  lock.unlock();
  if (is_new) recorder_.value().agent().note_hang();
  recorder_.value().answer({"flush"});
}

// These two return whether this node is to write the report.
bool LiveSession::lead_to_end(model::RecordedJob& own,
                              const std::function<bool()>& is_interrupted) {
  cluster::Leader& leader = leader_.value();
  const std::vector<std::string> notes = leader.see_off(
      own.job.exit_code == 0 ? patience_after_success : patience_after_failure, is_interrupted);
  if (!leader.has_followers() && notes.empty()) return true;
  own.job.notes.insert(own.job.notes.end(), notes.begin(), notes.end());
  complete(own.job);
  base::say_if_fails(
      [&] { recording::write_manifest(reservation_.folder->paths().manifest(), own.job); });
  return true;
}

bool LiveSession::follow_to_end(model::RecordedJob& own) {
  cluster::Follower& follower = follower_.value();
  recording::RunFolder& folder = *reservation_.folder;
  if (!follower.await_connection(patience_for_leader)) {
    own.job.notes.push_back(
        fmt::format("The leading node was never reached: {}.", follower.why_not_connected()));
  }
  complete(own.job);
  base::say_if_fails([&] { recording::write_manifest(folder.paths().manifest(), own.job); });
  follower.tell(own.job);
  folder.end_liveness();
  const bool is_reported = follower.take_leave(as_one_node(recorder_.value().answer({"status"})));
  if (!is_reported && !folder.are_others_live()) return true;
  // Under a launcher, a line from each of a thousand nodes would bury the report.
  if (::isatty(STDERR_FILENO) != 0) {
    base::say(fmt::format("node {} is recorded in {}; the {} prints the report", membership_.node,
                          folder.whole().root.string(),
                          is_reported ? "leading node" : "last node to end"));
  }
  return false;
}

void LiveSession::finish(const launch::Outcome& outcome, const Reporter& reporter,
                         const std::function<bool()>& is_interrupted) {
  // The last of them sends the receipts that other nodes wait for.
  if (watchers_.size() > 1) watchers_.erase(watchers_.begin(), watchers_.end() - 1);
  base::say_if_fails([this] { hang_watch_.finish(); });
  model::RecordedJob own = recorder_.value().finish(outcome, settings_);
  pass_on(own.job);
  for (const model::Process& process : own.processes) pass_on({with_losses_as_drops(process)});

  const bool is_reporting = leader_ ? lead_to_end(own, is_interrupted) : follow_to_end(own);
  base::say_if_fails([this] { dashboard_.finish(); });
  printer_.wait();
  recording::RunFolder& folder = *reservation_.folder;
  if (is_reporting) {
    base::say_if_fails([&] {
      reporter(folder.whole(),
               recording::open_finished_run(folder.paths(), own.job, own.processes));
    });
  }
  // So that the name and the folder are free when `stop --kill` returns.
  signpost_.reset();
  reservation_.folder.reset();
  reservation_.claim.release();
  recorder_.value().declare_over();
}

}  // namespace trainprof::session
