#include "model/retime.hpp"

#include <algorithm>

namespace trainprof::model {

void Retiming::apply(std::int64_t& time_ns) const {
  time_ns = bounded_ns(time_ns);
  time_ns += offset_at(clock, time_ns);
}

void Retiming::apply(std::optional<std::int64_t>& time_ns) const {
  if (time_ns) apply(*time_ns);
}

void Retiming::apply(Process& process) const {
  if (is_identity()) return;
  // A process without events has a `last_event_ns` of 0.
  process.last_event_ns = std::max(process.last_event_ns, process.start_ns);
  for (auto* time_ns : {&process.start_ns, &process.last_event_ns, &process.updated_ns})
    apply(*time_ns);
  apply(process.leaving_ns);
  apply(process.end_ns);
  if (earlier_captures == 0) return;
  std::map<StreamId, Tally> tallies;
  for (const auto& [own, tally] : process.tallies) tallies[stream(own)] = tally;
  process.tallies = std::move(tallies);
  process.unflushed = {stream(process.unflushed.first), stream(process.unflushed.last)};
}

void Retiming::apply(Capture& capture) const {
  capture.id = stream(capture.id);
  apply(capture.begin_ns);
  apply(capture.end_ns);
}

template <typename Event>
std::span<const Event> RetimingSink::moved(std::span<const Event> events,
                                           std::vector<Event>& into) const {
  into.assign(events.begin(), events.end());
  for (Event& event : into) move(event.begin_ns, event.end_ns);
  return into;
}

std::int64_t RetimingSink::moved(std::int64_t time_ns) const {
  std::int64_t end_ns = time_ns;
  move(time_ns, end_ns);
  return time_ns;
}

void RetimingSink::on_step(const StepPart& part) {
  StepPart copy = part;
  move(copy.begin_ns, copy.end_ns);
  ForwardingSink::on_step(copy);
}

void RetimingSink::on_spans(std::uint32_t thread, std::span<const Span> spans) {
  ForwardingSink::on_spans(thread, moved(spans, spans_));
}

void RetimingSink::on_counter(const CounterSample& sample) {
  ForwardingSink::on_counter({sample.name, moved(sample.time_ns), sample.value});
}

void RetimingSink::on_samples(const SampleBatch& batch) {
  SampleBatch copy = batch;
  for (StackSample& sample : copy.samples) sample.time_ns = moved(sample.time_ns);
  for (HostReading& reading : copy.host) reading.time_ns = moved(reading.time_ns);
  for (PhaseCorrection& correction : copy.corrections) move(correction.begin_ns, correction.end_ns);
  ForwardingSink::on_samples(copy);
}

void RetimingSink::on_gpu_events(std::span<const GpuEvent> events) {
  ForwardingSink::on_gpu_events(moved(events, gpu_events_));
}

void RetimingSink::on_launches(std::span<const Launch> launches) {
  ForwardingSink::on_launches(moved(launches, launches_));
}

void RetimingSink::on_collective(const Collective& collective) {
  Collective copy = collective;
  copy.begin_ns = moved(copy.begin_ns);
  ForwardingSink::on_collective(copy);
}

void RetimingSink::on_reading(const Reading& reading) {
  ForwardingSink::on_reading({reading.gauge, moved(reading.time_ns), reading.value});
}

bool RetimingSink::wants_spans(std::int64_t first_ns, std::int64_t last_ns) {
  // Under drift, the last span's end moves as some time between the two does.
  const std::int64_t moved_last_ns = moved(last_ns);
  move(first_ns, last_ns);
  return ForwardingSink::wants_spans(first_ns, std::max(last_ns, moved_last_ns));
}

void ShiftingSink::move(std::int64_t& begin_ns, std::int64_t& end_ns) const {
  const std::int64_t offset_ns = offset_at(retiming_.clock, begin_ns);
  begin_ns += offset_ns;
  end_ns += offset_ns;
}

void StretchingSink::move(std::int64_t& begin_ns, std::int64_t& end_ns) const {
  std::int64_t own_ns = begin_ns - clock_.offset_ns;
  // Each round divides the error by a thousand or more.
  for (int round = 0; round < 4; ++round) own_ns = begin_ns - offset_at(clock_, own_ns);
  end_ns += offset_at(clock_, own_ns + (end_ns - begin_ns)) - offset_at(clock_, own_ns);
}

void shift_processes(RecordedJob& run, std::span<const std::int64_t> shifts_ns) {
  const auto key_of = [](const Process& process) {
    return std::tuple(process.node, process.number, process.start_ns);
  };
  std::map<decltype(key_of({})), std::int64_t> by_process;
  for (std::size_t index = 0; index < run.processes.size(); ++index) {
    Retiming{{.offset_ns = shifts_ns[index]}}.apply(run.processes[index]);
    by_process[key_of(run.processes[index])] = shifts_ns[index];
  }
  run.replay = [replay = std::move(run.replay), by_process = std::move(by_process), key_of](
                   const Process& process, EventSink& sink) {
    const Retiming retiming{{.offset_ns = by_process.at(key_of(process))}};
    if (retiming.is_identity()) return replay(process, sink);
    Process unshifted = process;
    Retiming{{.offset_ns = -retiming.clock.offset_ns}}.apply(unshifted);
    ShiftingSink shifted(retiming, sink);
    replay(unshifted, shifted);
  };
}

}  // namespace trainprof::model
