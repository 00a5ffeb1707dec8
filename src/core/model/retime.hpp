// Moves a process and its events to another clock.
#pragma once

#include "model/clock_fit.hpp"
#include "model/forwarding_sink.hpp"
#include "model/job.hpp"

namespace trainprof::model {

struct Retiming {
  NodeClock clock;
  StreamId earlier_captures = 0;  // added to the number of each capture

  bool is_identity() const {
    return clock.offset_ns == 0 && clock.drift.value_or(0) == 0 && earlier_captures == 0;
  }
  StreamId stream(StreamId own) const {
    return own == telemetry_stream ? own : own + earlier_captures;
  }

  void apply(std::int64_t& time_ns) const;
  void apply(std::optional<std::int64_t>& time_ns) const;
  void apply(Process& process) const;
  void apply(Capture& capture) const;
};

// Passes events on with other times.
class RetimingSink : public ForwardingSink {
 public:
  using ForwardingSink::ForwardingSink;

  void on_step(const StepPart& part) override;
  void on_spans(std::uint32_t thread, std::span<const Span> spans) override;
  void on_counter(const CounterSample& sample) override;
  void on_samples(const SampleBatch& batch) override;
  void on_gpu_events(std::span<const GpuEvent> events) override;
  void on_launches(std::span<const Launch> launches) override;
  void on_collective(const Collective& collective) override;
  void on_reading(const Reading& reading) override;
  bool wants_spans(std::int64_t first_ns, std::int64_t last_ns) override;

 private:
  virtual void move(std::int64_t& begin_ns, std::int64_t& end_ns) const = 0;

  template <typename Event>
  std::span<const Event> moved(std::span<const Event> events, std::vector<Event>& into) const;
  std::int64_t moved(std::int64_t time_ns) const;

  std::vector<Span> spans_;
  std::vector<GpuEvent> gpu_events_;
  std::vector<Launch> launches_;
};

// An event moves as its beginning does, so it keeps its duration even if the clocks drift.
class ShiftingSink final : public RetimingSink {
 public:
  ShiftingSink(const Retiming& retiming, EventSink& sink)
      : RetimingSink(sink), retiming_(retiming) {}

  void on_stream(StreamId stream) override { RetimingSink::on_stream(retiming_.stream(stream)); }

 private:
  void move(std::int64_t& begin_ns, std::int64_t& end_ns) const override;

  const Retiming& retiming_;
};

// Follows a ShiftingSink, and gives each event the length that it had on the leader's clock, so
// that those that nested or touched still do.
class StretchingSink final : public RetimingSink {
 public:
  StretchingSink(const NodeClock& clock, EventSink& sink) : RetimingSink(sink), clock_(clock) {}

 private:
  void move(std::int64_t& begin_ns, std::int64_t& end_ns) const override;

  const NodeClock& clock_;
};

// Moves each process and its events by its own amount.
void shift_processes(RecordedJob& run, std::span<const std::int64_t> shifts_ns);

}  // namespace trainprof::model
