#include "session/recorder.hpp"

#include "base/text.hpp"
#include "recording/manifest.hpp"
#include "recording/run_reader.hpp"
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
                   agent::AgentOptions options)
    : reservation_(std::move(reservation)),
      output_(std::filesystem::absolute(paths().root).lexically_normal()),
      job_(std::move(job)),
      supervisor_(supervisor),
      agent_(std::move(reservation_.rank_listener), *reservation_.folder,
             saving_manifest(std::move(options))),
      server_(std::move(reservation_.control_listener),
              [this](control::Request request) { return answer(request); }) {}

agent::AgentOptions Recorder::saving_manifest(agent::AgentOptions options) const {
  options.on_change = [this](const agent::Snapshot& snapshot) {
    base::say_if_fails(
        [&] { recording::write_manifest(paths().manifest(), with_snapshot(job_, snapshot)); });
  };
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

control::Status Recorder::answer(control::Request request) {
  std::unique_lock lock(ending_);
  if (request != control::Request::status && !last_status_) {
    const std::future<void> on_disk = agent_.stop_capture();
    if (request == control::Request::kill) {
      supervisor_.request_end();
      has_ended_.wait(lock, [this] { return last_status_.has_value(); });
    }
    lock.unlock();
    on_disk.wait();
    lock.lock();
  }
  if (last_status_) return *last_status_;
  const agent::Snapshot snapshot = agent_.snapshot();
  return describe(with_snapshot(job_, snapshot), snapshot, output_);
}

}  // namespace trainprof::session
