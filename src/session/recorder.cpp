#include "session/recorder.hpp"

#include "base/text.hpp"
#include "recording/manifest.hpp"
#include "recording/run_reader.hpp"
#include "session/plan.hpp"
#include "session/status.hpp"

namespace trainprof::session {
namespace {

model::Job with_snapshot(model::Job job, const agent::Snapshot& snapshot) {
  job.captures = snapshot.captures;
  job.notes.insert(job.notes.end(), snapshot.notes.begin(), snapshot.notes.end());
  return job;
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
  if (outcome.left_running > 0) {
    job.notes.push_back(fmt::format("The job left {} running; the recording ends here.",
                                    base::counted(outcome.left_running, "process")));
  }
  return job;
}

}  // namespace

Recorder::Recorder(Reservation reservation, model::Job job, const launch::Supervisor& supervisor,
                   agent::Director& director, agent::AgentOptions options)
    : reservation_(std::move(reservation)),
      output_(std::filesystem::absolute(paths().root).lexically_normal()),
      job_(std::move(job)),
      supervisor_(supervisor),
      agent_(std::move(reservation_.rank_listener), *reservation_.folder, director,
             connected(std::move(options))),
      server_(std::move(reservation_.control_listener),
              [this](const control::Request& request) { return answer(request); }) {}

agent::AgentOptions Recorder::connected(agent::AgentOptions options) const {
  options.on_change = [this](const agent::Snapshot& snapshot) {
    base::say_if_fails(
        [&] { recording::write_manifest(paths().manifest(), with_snapshot(job_, snapshot)); });
  };
  options.end_job = [this] { supervisor_.request_end(); };
  return options;
}

void Recorder::finish(const launch::Outcome& outcome, const config::Settings& settings,
                      const Reporter& reporter) {
  std::map<pid_t, model::ExitStatus> reaped;
  for (const auto& [pid, status] : outcome.wait_statuses) {
    reaped[pid] = model::ExitStatus::from_wait_status(status);
  }
  const std::lock_guard lock(ending_);
  const agent::Snapshot snapshot = agent_.finish(reaped);
  const model::Job job = with_outcome(with_snapshot(job_, snapshot), outcome, settings);
  reservation_.folder->spend_reserve();
  base::say_if_fails([&] { recording::write_ledger(paths(), snapshot.processes); });
  base::say_if_fails([&] { recording::write_manifest(paths().manifest(), job); });
  base::say_if_fails(
      [&] { reporter(paths(), recording::open_finished_run(paths(), job, snapshot.processes)); });
  last_status_ = describe(job, snapshot, output_);

  // So that the name and the folder are free when `stop --kill` returns.
  reservation_.folder.reset();
  reservation_.claim.release();
  has_ended_.notify_all();
}

void Recorder::stop(bool ends_job, std::unique_lock<std::mutex>& lock) {
  agent_.stop_capture();
  if (ends_job) {
    supervisor_.request_end();
    return has_ended_.wait(lock, [this] { return last_status_.has_value(); });
  }
  wait_for_backend(lock);
  flush(lock);
}

void Recorder::flush(std::unique_lock<std::mutex>& lock) {
  if (last_status_) return;
  const std::future<void> on_disk = agent_.flush();
  lock.unlock();
  on_disk.wait();
  lock.lock();
}

void Recorder::wait_for_backend(std::unique_lock<std::mutex>& lock) {
  while (!last_status_ && agent_.awaits_backend())
    has_ended_.wait_for(lock, std::chrono::milliseconds(10));
}

control::Status Recorder::answer(const control::Request& request) {
  std::unique_lock lock(ending_);
  std::optional<model::StreamId> started;
  try {
    if (request.verb == "start") {
      if (last_status_) throw base::Error("the job has ended");
      started = agent_.start_capture(start_request(request));
      wait_for_backend(lock);
    } else if (!last_status_ && (request.verb == "stop" || request.verb == "kill")) {
      stop(request.verb == "kill", lock);
    } else if (request.verb == "flush") {
      flush(lock);
    }
  } catch (const base::Error& error) {
    return {.error = error.what()};
  }
  if (last_status_) return *last_status_;
  const agent::Snapshot snapshot = agent_.snapshot();
  control::Status status = describe(with_snapshot(job_, snapshot), snapshot, output_);
  if (started) status.capture = started;
  return status;
}

}  // namespace trainprof::session
