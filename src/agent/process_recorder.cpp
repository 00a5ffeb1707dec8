#include "agent/process_recorder.hpp"

#include <algorithm>
#include <cstring>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/processes.hpp"

namespace trainprof::agent {
namespace {

constexpr std::size_t max_open_ranges_kept = 32;

template <std::size_t Size>
std::string text_of(const std::array<char, Size>& bytes) {
  return {bytes.data(), ::strnlen(bytes.data(), Size)};
}

model::Variables variables_of(const wire::Hello& hello) {
  model::Variables variables;
  for (std::size_t i = 0; i < hello.launcher.size(); ++i) {
    if (hello.launcher[i][0] != 0)
      variables[wire::launcher_variables[i]] = text_of(hello.launcher[i]);
  }
  return variables;
}

RegionReader open_region(Arrival& arrival) {
  if (!arrival.is_our_version)
    throw base::Error("it loaded the probe of another trainprof version");
  if (arrival.hello.error == EFBIG) {
    throw base::Error("its limits leave no room for shared memory; raise ulimit -f and -v");
  }
  if (arrival.hello.error != 0) {
    throw base::Error("it could not make shared memory: {}",
                      base::describe_errno(arrival.hello.error));
  }
  return {std::move(arrival.memory), {arrival.hello.shrink}};
}

}  // namespace

ProcessRecorder::ProcessRecorder(Arrival arrival, std::uint32_t number,
                                 const model::Variables& inherited, BlockStore& store)
    : store_(store),
      reader_(open_region(arrival)),
      watch_(arrival.pid, std::move(arrival.pidfd)),
      launcher_identity_(model::identify(variables_of(arrival.hello), inherited)),
      process_{
          .host = base::host_name(),
          .number = number,
          .pid = arrival.pid,
          .program = text_of(arrival.hello.program),
          .identity = launcher_identity_,
          .start_ns = std::clamp<std::int64_t>(arrival.hello.start_ns, 0, base::monotonic_ns())} {
  if (arrival.hello.shrink > 0) {
    process_.notes.push_back(
        fmt::format("Rings and name tables have 1/{} of their usual size, to fit ulimit -f and -v.",
                    1U << arrival.hello.shrink));
  }
}

std::uint64_t ProcessRecorder::drain() {
  read_header();
  DrainTarget target{process_, telemetry_, capture_ ? &detail_ : nullptr, store_.payload_bytes(),
                     [this](recording::PayloadBuilder& payload) {
                       const bool is_detail = &payload == &detail_;
                       store_.store(payload, process_,
                                    is_detail ? capture_.value() : model::telemetry_stream);
                     }};
  return drainer_.drain(reader_, target);
}

void ProcessRecorder::read_header() {
  const wire::Header& header = reader_.header();
  const std::uint64_t named = header.named_rank.load();
  process_.identity = model::with_named_rank(launcher_identity_, static_cast<int>(named >> 32),
                                             static_cast<int>(named));
  if (const std::int64_t ns = header.leaving_ns.load(); ns > 0 && ns <= base::monotonic_ns()) {
    process_.leaving_ns = ns;
  }
  process_.tallies[model::telemetry_stream].dropped = header.dropped_telemetry.load();
  const std::uint64_t dropped_detail = std::max(header.dropped_detail.load(), dropped_detail_seen_);
  if (capture_) process_.tallies[*capture_].dropped += dropped_detail - dropped_detail_seen_;
  dropped_detail_seen_ = dropped_detail;
}

void ProcessRecorder::flush() {
  if (capture_ && (detail_.size() > 0 ||
                   process_.tally(*capture_).dropped != flushed_.tally(*capture_).dropped)) {
    store_.store(detail_, process_, *capture_);
  }
  if (telemetry_.size() > 0 || flushed_.pid == 0 || process_.identity != flushed_.identity ||
      process_.notes != flushed_.notes ||
      process_.tally(model::telemetry_stream) != flushed_.tally(model::telemetry_stream)) {
    store_.store(telemetry_, process_, model::telemetry_stream);
  }
  flushed_ = process_;
}

void ProcessRecorder::switch_detail(bool is_on) const {
  reader_.header().detail_off.store(is_on ? 0 : 1);
}

void ProcessRecorder::set_capture(std::optional<model::StreamId> capture) {
  switch_detail(capture.has_value());
  if (capture_) {
    drain();
    flush();
  }
  capture_ = capture;
}

void ProcessRecorder::mark_ended(std::int64_t now_ns, model::ExitStatus exit) {
  const std::uint32_t own_code = reader_.header().exit_code.load();
  if (!exit.is_known() && own_code >= 1 && own_code <= 256) exit.code = own_code - 1;
  process_.end_ns = now_ns;
  process_.exit = exit;
  process_.open_ranges = reader_.open_ranges(max_open_ranges_kept);
}

model::Process ProcessRecorder::finish() {
  set_capture(std::nullopt);
  drain();
  process_.is_final = true;
  store_.store(telemetry_, process_, model::telemetry_stream);
  return process_;
}

model::Process ProcessRecorder::describe() const {
  model::Process process = process_;
  process.tallies[model::telemetry_stream].accepted += telemetry_.event_count();
  if (capture_) process.tallies[*capture_].accepted += detail_.event_count();
  return process;
}

}  // namespace trainprof::agent
