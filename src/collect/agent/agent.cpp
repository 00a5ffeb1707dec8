#include "agent/agent.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace trainprof::agent {
namespace {

// Events are promised to reach the file within a second.
constexpr std::int64_t flush_period_ns = 500 * base::ns_per_ms;

// The agent polls, since waking it would cost the rank a system call.
constexpr int idle_poll_ms = 20;
constexpr int busy_poll_ms = 2;
constexpr std::uint64_t busy_words = 1000;

// Batches of new connections in one round: enough for the listener's whole queue, but a job that
// never stops starting processes cannot starve the agent's other work.
constexpr int max_batches = 1024;

constexpr std::size_t max_notes = 20;

}  // namespace

Agent::Agent(base::Fd listener, recording::RunStore& files, CaptureController& controller,
             AgentOptions options)
    : options_(std::move(options)),
      launch_ns_(base::monotonic_ns()),
      writer_(files),
      controller_(controller),
      budget_(options_.max_detail_bytes,
              std::bind_front(&CaptureController::weight_of, &controller)),
      capture_files_(files, writer_),
      store_(writer_, budget_, std::bind_front(&Agent::on_telemetry, this)),
      listener_(std::move(listener)),
      sampler_(options_.sample_rate),
      processes_(store_, controller, sampler_, options_.environment, options_.expected_world_size) {
  if (options_.samples_network) network_.emplace(files);
  if (const auto limit = controller.plan().max_anomalies) anomalies_.emplace(store_, *limit);
  controller_.take_change();
  publish();
  thread_ = std::thread([this] { work(); });
}

Agent::~Agent() {
  if (!thread_.joinable()) return;
  finishing_.set();
  thread_.join();
}

void Agent::work() {
  std::int64_t next_flush_ns = 0;
  std::vector<pollfd> entries;
  do {
    std::unique_lock lock(mutex_);
    const bool is_busy = collect() > busy_words;
    if (base::monotonic_ns() >= next_flush_ns) {
      next_flush_ns = base::monotonic_ns() + flush_period_ns;
      processes_.flush();
      writer_.tick(processes_.total_steps());
      if (controller_.take_change()) publish();
    }
    enforce_limits();
    if (!has_ended_job_ && controller_.wants_shutdown()) {
      has_ended_job_ = true;
      report("The last capture has closed, so the job is ended, as --capture-range-end asks.");
      options_.end_job();
    }

    entries = {{finishing_.fd(), POLLIN, 0}};
    listener_.add_poll_entries(entries);
    processes_.add_poll_entries(entries);
    lock.unlock();
    ::poll(entries.data(), entries.size(), is_busy ? busy_poll_ms : idle_poll_ms);
  } while (entries.front().revents == 0);
}

std::uint64_t Agent::collect() {
  record_gpu_samples(gpu_sampler_.take());
  for (int batch = 0; batch < max_batches; ++batch) {
    std::vector<NewProcess> connections = listener_.take();
    if (connections.empty()) break;
    // Whether a new process is a restart depends on which processes have ended.
    processes_.drain();
    controller_.expect_ranks();
    for (NewProcess& connected : connections) {
      const pid_t pid = connected.pid;
      try {
        processes_.admit(std::move(connected));
      } catch (const base::Error& error) {
        report(fmt::format("Process {} is not recorded: {}.", pid, error.what()));
      }
    }
  }
  const std::uint64_t words = processes_.drain();
  controller_.seal();
  controller_.tick(processes_.progress());
  for (std::string& note : controller_.take_notes()) report(std::move(note));
  auto windows = anomalies_ ? anomalies_->take_window_news() : controller_.take_window_news();
  if (!windows.empty() && options_.on_windows) options_.on_windows(std::move(windows));
  follow_anomalies();
  if (network_ && !anomalies_) network_->follow(controller_.open_capture());
  gpu_sampler_.follow(processes_.gpu_users());
  return words;
}

void Agent::record_gpu_samples(nvml::SampleBatch batch) {
  processes_.add_readings(batch);
  for (std::string& note : batch.notes) report(std::move(note));
}

void Agent::on_telemetry(const model::Process& process, std::vector<model::StepPart> steps) {
  if (anomalies_) anomalies_->watch(process, steps);
  if (options_.on_telemetry) options_.on_telemetry(process, std::move(steps));
}

void Agent::follow_anomalies() {
  if (!anomalies_) return;
  for (std::string& note : anomalies_->take_notes()) report(std::move(note));
  if (!anomalies_->is_due()) return;
  processes_.flush();
  anomalies_->store_due();
  publish();
}

void Agent::keep_latest(AnomalyCaptures::Reason reason) {
  if (!anomalies_ || has_finished_) return;
  collect();
  processes_.flush();
  anomalies_->keep_latest(reason);
  collect();
}

void Agent::note_hang() {
  const std::lock_guard lock(mutex_);
  keep_latest(AnomalyCaptures::Reason::hang);
}

void Agent::enforce_limits() {
  if (writer_.failure() != 0 && !std::exchange(has_reported_disk_, true)) {
    controller_.forbid_more(model::ClosedBy::disk);
    close_capture(model::ClosedBy::disk);
    report(
        fmt::format("The recording could not be written: {}. The capture was closed, and events "
                    "that found no room are counted as dropped.",
                    base::describe_errno(writer_.failure())));
  }
  for (const model::StreamId capture : controller_.take_saved_captures())
    capture_files_.measure(capture, controller_.own_ranks());
  for (const auto& [capture, bytes] : capture_files_.take_sizes()) budget_.count(capture, bytes);
  const std::optional<model::StreamId> exhausted = budget_.take_exhausted();
  if (!exhausted) return;
  controller_.forbid_more(model::ClosedBy::limit);
  const std::optional<model::StreamId> open = controller_.open_capture();
  if (open && open != exhausted && controller_.weight_of(*open).is_manual) return;
  close_capture(model::ClosedBy::limit);
  report(
      fmt::format("{} size limit of {}; telemetry goes on, and trainprof start still works. "
                  "--max-detail raises the limit.",
                  open ? "The capture was closed at its" : "The captures have reached their",
                  base::format_bytes(options_.max_detail_bytes)));
}

// Stops all ranks first, and only then drains them, which takes longer.
void Agent::close_capture(model::ClosedBy closed_by) {
  controller_.tick(processes_.progress());
  controller_.stop(closed_by);
  collect();
}

void Agent::report(std::string note) {
  if (notes_.size() > max_notes) return;
  if (notes_.size() == max_notes) note = "There were more faults like these.";
  // Writing to standard error can block, so it is left to the writer's thread.
  writer_.post([note] { base::say(note); });
  notes_.push_back(std::move(note));
  publish();
}

void Agent::publish() {
  writer_.post([this, now = Snapshot{{}, captures(), notes_}] { options_.on_change(now); });
}

std::vector<model::Capture> Agent::captures() const {
  std::vector<model::Capture> all = controller_.captures();
  if (anomalies_ && !all.empty()) return anomalies_->captures(all.front());
  for (model::Capture& capture : all) {
    if (network_) capture.network = network_->totals(capture.id);
  }
  return all;
}

Snapshot Agent::describe() const {
  Snapshot snapshot{processes_.describe(), captures(), notes_, launch_ns_};
  for (model::Process& process : snapshot.processes) {
    if (anomalies_) anomalies_->correct(process);
    for (auto& [stream, tally] : process.tallies) {
      tally.stored = tally.accepted - writer_.discarded_events(process.number, stream);
    }
  }
  return snapshot;
}

Snapshot Agent::snapshot() {
  const std::lock_guard lock(mutex_);
  collect();
  return describe();
}

std::map<int, model::Activity> Agent::inspect() {
  std::unique_lock lock(mutex_);
  if (has_finished_) return {};
  collect();
  std::map<int, ActivitySnapshot> snapshots = processes_.snapshot_ranks();
  lock.unlock();
  return read_stacks(std::move(snapshots));
}

model::StreamId Agent::start_capture(const StartRequest& request) {
  const std::lock_guard lock(mutex_);
  if (anomalies_) {
    throw base::Error(
        "this session keeps its last steps in memory (--capture-range anomaly); store them with: "
        "trainprof stop");
  }
  collect();
  const model::StreamId id = controller_.start(request);
  processes_.send_selections();
  collect();
  publish();
  return id;
}

void Agent::stop_capture() {
  const std::lock_guard lock(mutex_);
  anomalies_ ? keep_latest(AnomalyCaptures::Reason::stop) : close_capture(model::ClosedBy::stop);
}

bool Agent::awaits_backend() {
  const std::lock_guard lock(mutex_);
  return controller_.awaits_backend();
}

void Agent::follow_other_nodes(const WindowNews& news) {
  const std::lock_guard lock(mutex_);
  if (has_finished_) return;
  controller_.tick(processes_.progress());
  controller_.follow_other_nodes(anomalies_ ? WindowNews{} : news);
  if (anomalies_) anomalies_->follow_other_nodes(news);
  processes_.send_selections();
  collect();
}

void Agent::republish() {
  const std::lock_guard lock(mutex_);
  if (!has_finished_) publish();
}

std::future<void> Agent::flush() {
  const std::lock_guard lock(mutex_);
  collect();
  processes_.take_samples();
  processes_.flush();
  publish();
  return writer_.sync();
}

Snapshot Agent::finish(const std::map<pid_t, model::ExitStatus>& reaped) {
  finishing_.set();
  sampler_.stop();
  thread_.join();
  const std::lock_guard lock(mutex_);
  has_finished_ = true;
  collect();
  record_gpu_samples(gpu_sampler_.take_last());
  processes_.finish();
  if (anomalies_) anomalies_->finish();
  follow_anomalies();

  // A failure of the last writes is known only once they have been tried.
  const auto written = std::make_shared<std::promise<void>>();
  writer_.post([written] { written->set_value(); });
  written->get_future().wait();
  enforce_limits();
  writer_.finish();
  controller_.finish(processes_.progress(), processes_.seen_names());
  if (network_) network_->finish();

  Snapshot snapshot = describe();
  std::ranges::move(controller_.take_notes(), std::back_inserter(snapshot.notes));
  for (model::Process& process : snapshot.processes) {
    const auto found = reaped.find(process.pid);
    if (found != reaped.end() && !process.exit.is_known()) process.exit = found->second;
    ++process.updated_ns;  // so that this description replaces the one in the process's own file
  }
  return snapshot;
}

}  // namespace trainprof::agent
