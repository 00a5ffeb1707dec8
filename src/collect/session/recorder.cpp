#include "session/recorder.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "model/roster.hpp"
#include "recording/manifest.hpp"
#include "session/plan.hpp"

namespace trainprof::session {
namespace {

// The open capture, or else the latest to begin.
const model::Capture* capture_to_show(const std::vector<model::Capture>& captures) {
  const auto found = std::ranges::max_element(captures, {}, [](const model::Capture& capture) {
    return std::tuple(!capture.end_ns, capture.begin_ns, capture.id);
  });
  return found == captures.end() ? nullptr : &*found;
}

control::RankStatus make_rank_status(int rank, const model::Attempt& attempt,
                                     const model::Capture* capture) {
  control::RankStatus status{rank, model::RankState::missing};
  status.chosen = capture != nullptr && capture->has_rank(rank);
  const auto found = attempt.ranks.find(rank);
  if (found == attempt.ranks.end()) return status;

  const model::Process& process = *found->second;
  status.state = state_of(process, true);
  status.hostname = process.host;
  status.pid = process.pid;
  if (process.last_step > 0) status.step = process.last_step;
  if (status.state == model::RankState::running) status.present_line = process.present_line;
  if (!process.has_uncounted_loss) status.dropped = process.total().lost();
  if (status.chosen) {
    const model::SavedCapture share = share_of(*capture, rank, process);
    status.events = share.events;
    status.complete = share.is_complete;
  }
  return status;
}

// This node's status.
control::Status make_status(const model::Job& job, const agent::Snapshot& snapshot,
                            const std::filesystem::path& output) {
  control::Status status{.session = job.session.value_or(""),
                         .pid = ::getpid(),
                         .output = output,
                         .command = job.command.value_or(std::vector<std::string>{}),
                         .elapsed = base::to_seconds(base::monotonic_ns() - snapshot.launch_ns),
                         .exit_code = job.exit_code,
                         .notes = job.notes};
  const model::Roster roster = model::make_roster(snapshot.processes, job.expected_world_size);
  const model::Attempt& attempt = roster.attempts.back();
  if (attempt.world_size > 0) status.world_size = attempt.world_size;
  const model::Capture* capture = capture_to_show(snapshot.captures);
  if (capture != nullptr) {
    status.capture = capture->id;
    status.capturing = !capture->end_ns;
  }
  for (int rank = 0; rank < attempt.world_size; ++rank)
    status.ranks.push_back(make_rank_status(rank, attempt, capture));
  return status;
}

constexpr std::size_t max_programs_named = 8;

std::string_view request_name(launch::EndRequest request) {
  switch (request) {
    case launch::EndRequest::failed_peer:
      return "After the first failure, --nproc-per-node";
    case launch::EndRequest::hang:
      return "--on-hang kill";
    case launch::EndRequest::last_capture:
      return "--capture-range-end";
    default:
      return "trainprof stop --kill";
  }
}

// As "ranks 0-1, sh (2), torchrun". With several nodes, ranks are only counted, so notes merge.
std::string name_processes(std::map<pid_t, launch::Outcome::Ended> ended,
                           const model::Attempt& attempt, bool is_alone) {
  std::vector<int> ranks;
  for (const auto& [rank, process] : attempt.ranks) {
    if (ended.erase(process->pid) > 0) ranks.push_back(rank);
  }
  std::vector<std::string> names;
  if (!ranks.empty()) {
    names.push_back(is_alone ? base::ranks_named(ranks)
                             : base::counted(ranks.size(), "rank") + " a node");
  }
  std::map<std::string, int> counts;
  for (const auto& [pid, process] : ended) ++counts[base::printable(process.program)];
  for (const auto& [program, count] : counts)
    names.push_back(count == 1 ? program : fmt::format("{} ({})", program, count));
  if (names.size() > max_programs_named) {
    const std::size_t more = names.size() - max_programs_named + 1;
    names.resize(max_programs_named);
    names.back() = base::counted(more, "other program");
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

// Says which processes trainprof ended, at whose request, and how many the job left running.
std::vector<std::string> ending_notes(const launch::Outcome& outcome, const model::Job& job,
                                      const std::vector<model::Process>& processes) {
  std::vector<std::string> notes;
  if (!outcome.ended.empty()) {
    const model::Roster roster = model::make_roster(processes, job.expected_world_size);
    const auto name = [&](const auto& ended) {
      const bool is_alone = job.nodes.front().is_leader && job.expected_nodes.value_or(1) == 1;
      return name_processes(ended, roster.attempts.back(), is_alone);
    };
    notes.push_back(
        fmt::format("{} ended {}.", request_name(outcome.request), name(outcome.ended)));
    auto killed = outcome.ended;
    std::erase_if(killed, [](const auto& each) { return !each.second.needed_sigkill; });
    if (!killed.empty()) notes.back() += fmt::format(" It took SIGKILL to end {}.", name(killed));
  }
  if (outcome.left_running > 0) {
    notes.push_back(fmt::format("The job left {} running; the recording ends here.",
                                base::counted(outcome.left_running, "process")));
  }
  return notes;
}

model::Job with_outcome(model::Job job, const launch::Outcome& outcome,
                        const config::Settings& settings) {
  job.exit_code = outcome.exit_code;
  job.interrupted_ns = outcome.interrupted_ns;
  job.ending_ns = outcome.ending_ns;
  if (outcome.first_failure && settings.nproc_per_node && !outcome.interrupted_ns) {
    job.first_failure = {settings.node_rank.value_or(0) * *settings.nproc_per_node +
                             static_cast<int>(outcome.first_failure->command),
                         model::ExitStatus::from_wait_status(outcome.first_failure->wait_status)};
  }
  return job;
}

}  // namespace

void store_manifest(recording::RunStore& store, const model::Job& job) {
  store.put("manifest", [job](const recording::RunPaths& run) {
    recording::write_manifest(run.manifest(), job);
  });
}

Recorder::Recorder(base::Fd rank_listener, recording::RunStore& store, model::Job job,
                   const launch::Supervisor& supervisor, agent::CaptureController& controller,
                   agent::AgentOptions options, ManifestHooks hooks)
    : store_(store),
      output_(std::filesystem::absolute(store.whole().root).lexically_normal()),
      job_(std::move(job)),
      supervisor_(supervisor),
      hooks_(std::move(hooks)),
      stored_manifest_(recording::encode_manifest(job_)),
      agent_(std::move(rank_listener), store, controller, with_callbacks(std::move(options))) {}

model::Job Recorder::job_at(const agent::Snapshot& snapshot) const {
  model::Job job = job_;
  job.captures = snapshot.captures;
  job.notes.insert(job.notes.end(), snapshot.notes.begin(), snapshot.notes.end());
  std::ranges::move(store_.notes(), std::back_inserter(job.notes));
  hooks_.complete(job);
  return job;
}

agent::AgentOptions Recorder::with_callbacks(agent::AgentOptions options) {
  options.on_change = [this](const agent::Snapshot& snapshot) {
    const model::Job job = job_at(snapshot);
    hooks_.on_change(job);
    std::string text = recording::encode_manifest(job);
    if (text == stored_manifest_) return;
    store_manifest(store_, job);
    stored_manifest_ = std::move(text);
  };
  options.end_job = [this] { supervisor_.request_end(launch::EndRequest::last_capture); };
  return options;
}

model::RecordedJob Recorder::finish(const launch::Outcome& outcome,
                                    const config::Settings& settings) {
  std::map<pid_t, model::ExitStatus> reaped;
  for (const auto& [pid, status] : outcome.wait_statuses) {
    reaped[pid] = model::ExitStatus::from_wait_status(status);
  }
  const std::lock_guard lock(mutex_);
  const std::int64_t exited_ns = base::monotonic_ns();
  agent::Snapshot snapshot = agent_.finish(reaped);
  store_.attempt(&recording::RunFolder::spend_reserve);
  base::say_if_fails([&] {
    store_.put("ledger", [processes = snapshot.processes](const recording::RunPaths& run) {
      recording::write_ledger(run, processes);
    });
  });
  model::Job job = with_outcome(job_at(snapshot), outcome, settings);
  job.exited_ns = exited_ns;
  std::ranges::move(ending_notes(outcome, job, snapshot.processes), std::back_inserter(job.notes));
  job.nodes.front().exit_code = job.exit_code;
  base::say_if_fails([&] { store_manifest(store_, job); });
  // The folder may have gone only now.
  if (store_.local()) store_.settle();
  last_status_ = make_status(job, snapshot, output_);
  return {.job = std::move(job), .processes = std::move(snapshot.processes)};
}

void Recorder::declare_over() {
  const std::lock_guard lock(mutex_);
  is_over_ = true;
  has_ended_.notify_all();
}

void Recorder::flush(std::unique_lock<std::mutex>& lock) {
  if (!is_recording()) return;
  const std::future<void> on_disk = agent_.flush();
  lock.unlock();
  on_disk.wait();
  lock.lock();
}

void Recorder::wait_for_backend(std::unique_lock<std::mutex>& lock) {
  while (is_recording() && agent_.awaits_backend())
    has_ended_.wait_for(lock, std::chrono::milliseconds(10));
}

// Returns the capture that it has started, if any.
std::optional<model::StreamId> Recorder::execute(const control::Request& request,
                                                 wire::StepNumber not_before,
                                                 std::unique_lock<std::mutex>& lock) {
  using control::AwaitBackend, control::EndHungJob, control::Flush, control::is, control::KillJob,
      control::StopCapture;
  if (const auto* asked = std::get_if<control::StartCapture>(&request)) {
    if (!is_recording()) throw base::Error("the job has ended");
    agent::StartRequest start = start_request(*asked);
    start.not_before = not_before;
    const model::StreamId started = agent_.start_capture(start);
    wait_for_backend(lock);
    return started;
  }
  if (is<StopCapture, KillJob, EndHungJob>(request) && is_recording()) agent_.stop_capture();
  if (is<EndHungJob>(request)) supervisor_.request_end(launch::EndRequest::hang);
  if (is<KillJob>(request)) {
    supervisor_.request_end(launch::EndRequest::stop_kill);
    has_ended_.wait(lock, [this] { return is_over_; });
  }
  if (is<StopCapture, AwaitBackend>(request)) wait_for_backend(lock);
  if (is<StopCapture, Flush>(request)) flush(lock);
  return std::nullopt;
}

control::Status Recorder::answer(const control::Request& request, wire::StepNumber not_before) {
  std::map<int, model::Activity> activities;
  if (status_options(request).with_activity) activities = agent_.inspect();
  std::unique_lock lock(mutex_);
  const std::optional<model::StreamId> started = execute(request, not_before, lock);
  if (last_status_) return *last_status_;
  if (is_over_) throw base::Error("the job has ended");
  const agent::Snapshot snapshot = agent_.snapshot();
  control::Status status = make_status(job_at(snapshot), snapshot, output_);
  if (started) status.capture = started;
  for (control::RankStatus& rank : status.ranks) {
    if (const auto found = activities.find(rank.rank); found != activities.end())
      rank.activity = std::move(found->second);
  }
  return status;
}

}  // namespace trainprof::session
