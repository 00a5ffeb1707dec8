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
  // One without events has 0 for the time of its last.
  process.last_event_ns = std::max(process.last_event_ns, process.start_ns);
  for (auto* time_ns : {&process.start_ns, &process.last_event_ns, &process.updated_ns})
    apply(*time_ns);
  apply(process.leaving_ns);
  apply(process.end_ns);
  if (earlier_captures == 0) return;
  std::map<StreamId, Tally> tallies;
  for (const auto& [own, tally] : process.tallies) tallies[stream(own)] = tally;
  process.tallies = std::move(tallies);
  process.unflushed = {stream(process.unflushed.first), stream(process.unflushed.second)};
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

void RetimingSink::on_name(NameId id, std::string_view text, std::string_view domain) {
  sink_.on_name(id, text, domain);
}

void RetimingSink::on_thread_name(std::uint32_t thread, std::string_view name) {
  sink_.on_thread_name(thread, name);
}

void RetimingSink::on_step(const StepPart& part) {
  StepPart copy = part;
  move(copy.begin_ns, copy.end_ns);
  sink_.on_step(copy);
}

void RetimingSink::on_spans(std::uint32_t thread, std::span<const Span> spans) {
  sink_.on_spans(thread, moved(spans, spans_));
}

void RetimingSink::on_counter(const CounterSample& sample) {
  sink_.on_counter({sample.name, moved(sample.time_ns), sample.value});
}

void RetimingSink::on_stream(StreamId stream) { sink_.on_stream(stream); }

void RetimingSink::on_gpu_events(std::span<const GpuEvent> events) {
  sink_.on_gpu_events(moved(events, gpu_events_));
}

void RetimingSink::on_launches(std::span<const Launch> launches) {
  sink_.on_launches(moved(launches, launches_));
}

void RetimingSink::on_collective(const Collective& collective) {
  Collective copy = collective;
  copy.begin_ns = moved(copy.begin_ns);
  sink_.on_collective(copy);
}

void RetimingSink::on_reading(const Reading& reading) {
  sink_.on_reading({reading.gauge, moved(reading.time_ns), reading.value});
}

void ShiftingSink::move(std::int64_t& begin_ns, std::int64_t& end_ns) const {
  const std::int64_t offset_ns = offset_at(retiming_.clock, begin_ns);
  begin_ns += offset_ns;
  end_ns += offset_ns;
}

}  // namespace trainprof::model
