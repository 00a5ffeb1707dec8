#include "agent/agent.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace trainprof::agent {
namespace {

// Half the second within which an event is promised to be in the file.
constexpr std::int64_t flush_period_ns = 500 * base::ns_per_ms;

// Probes never wake the agent, which would take a system call; it looks more often under load.
constexpr int idle_poll_ms = 20;
constexpr int busy_poll_ms = 2;
constexpr std::uint64_t busy_words = 1000;

constexpr std::size_t max_notes = 20;

}  // namespace

Agent::Agent(base::Fd listener, const recording::RunFolder& folder, AgentOptions options)
    : options_(std::move(options)),
      writer_(folder),
      store_(writer_, options_.max_detail_bytes),
      arrivals_(std::move(listener)),
      captures_{{.id = 1, .begin_ns = options_.launch_ns}} {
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
      for (ProcessRecorder& recorder : recorders_) recorder.flush();
    }
    enforce_limits();

    entries = {{finishing_.fd(), POLLIN, 0}};
    arrivals_.add_poll_entries(entries);
    for (const auto& recorder : recorders_) entries.push_back({recorder.watch().fd(), POLLIN, 0});
    lock.unlock();
    ::poll(entries.data(), entries.size(), is_busy ? busy_poll_ms : idle_poll_ms);
  } while (entries.front().revents == 0);
}

std::uint64_t Agent::collect() {
  for (Arrival& arrival : arrivals_.take()) admit(std::move(arrival));

  // Before draining: the order of deaths matters, and a drain after one misses nothing.
  const std::int64_t now_ns = base::monotonic_ns();
  for (ProcessRecorder& recorder : recorders_) {
    if (!recorder.process().end_ns && recorder.watch().has_ended()) {
      recorder.mark_ended(now_ns, recorder.watch().exit_status());
    }
  }
  std::uint64_t words = 0;
  recorders_.remove_if([&](ProcessRecorder& recorder) {
    words += recorder.drain();
    if (recorder.process().end_ns) finished_.push_back(recorder.finish());
    return recorder.process().is_final;
  });
  return words;
}

void Agent::admit(Arrival arrival) {
  const pid_t pid = arrival.pid;
  try {
    recorders_.emplace_back(std::move(arrival), arrival_count_++, options_.environment, store_);
  } catch (const base::Error& error) {
    return report(fmt::format("Process {} is not recorded: {}.", pid, error.what()));
  }
  const model::Capture& capture = captures_.back();
  recorders_.back().set_capture(capture.end_ns ? std::nullopt : std::optional(capture.id));
  recorders_.back().drain();
  recorders_.back().flush();
}

void Agent::enforce_limits() {
  if (writer_.failure() != 0 && !std::exchange(has_reported_disk_, true)) {
    close_capture("disk");
    report(
        fmt::format("The recording could not be written: {}. The capture was closed, and events "
                    "that found no room are counted as dropped.",
                    base::describe_errno(writer_.failure())));
  }
  if (store_.is_detail_nearly_full() && !captures_.back().end_ns) {
    close_capture("limit");
    report(
        fmt::format("The capture was closed at its size limit of {}; telemetry goes on. "
                    "--max-detail raises the limit.",
                    base::format_bytes(options_.max_detail_bytes)));
  }
}

void Agent::close_capture(std::string closed_by) {
  if (captures_.back().end_ns) return;
  // All at once, before the slower work of draining each.
  for (const ProcessRecorder& recorder : recorders_) recorder.switch_detail(false);
  captures_.back().end_ns = base::monotonic_ns();
  captures_.back().closed_by = std::move(closed_by);
  for (ProcessRecorder& recorder : recorders_) recorder.set_capture(std::nullopt);
}

void Agent::report(std::string note) {
  if (notes_.size() > max_notes) return;
  if (notes_.size() == max_notes) note = "There were more faults like these.";
  // Standard error can block as a disk can.
  writer_.post([note] { base::say(note); });
  notes_.push_back(std::move(note));
  publish();
}

void Agent::publish() {
  writer_.post([this, now = Snapshot{{}, captures_, notes_}] { options_.on_change(now); });
}

Snapshot Agent::describe() const {
  Snapshot snapshot{finished_, captures_, notes_};
  for (const auto& recorder : recorders_) snapshot.processes.push_back(recorder.describe());
  for (model::Process& process : snapshot.processes) {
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

std::future<void> Agent::stop_capture() {
  const std::lock_guard lock(mutex_);
  for (Arrival& arrival : arrivals_.take()) admit(std::move(arrival));
  close_capture("stop");
  collect();
  for (ProcessRecorder& recorder : recorders_) recorder.flush();
  publish();
  return writer_.sync();
}

Snapshot Agent::finish(const std::map<pid_t, model::ExitStatus>& reaped) {
  finishing_.set();
  thread_.join();
  const std::lock_guard lock(mutex_);
  collect();
  enforce_limits();
  close_capture("exit");
  for (ProcessRecorder& recorder : recorders_) finished_.push_back(recorder.finish());
  recorders_.clear();

  // A failure of the last writes is known only once they have been tried.
  std::promise<void> written;
  writer_.post([&] { written.set_value(); });
  written.get_future().wait();
  enforce_limits();
  writer_.finish();

  for (model::Process& process : finished_) {
    const auto found = reaped.find(process.pid);
    if (found != reaped.end() && !process.exit.is_known()) process.exit = found->second;
    ++process.updated_ns;  // so that this description replaces the one in the process's own file
  }
  return describe();
}

}  // namespace trainprof::agent
