// Passes every event on to another sink. A filter overrides those that it changes or looks at.
#pragma once

#include "model/events.hpp"

namespace trainprof::model {

class ForwardingSink : public EventSink {
 public:
  explicit ForwardingSink(EventSink& next) : next_(next) {}

  void on_name(NameId id, std::string_view text, std::string_view domain) override {
    next_.on_name(id, text, domain);
  }
  void on_thread_name(std::uint32_t thread, std::string_view name) override {
    next_.on_thread_name(thread, name);
  }
  void on_step(const StepPart& part) override { next_.on_step(part); }
  void on_spans(std::uint32_t thread, std::span<const Span> spans) override {
    next_.on_spans(thread, spans);
  }
  void on_counter(const CounterSample& sample) override { next_.on_counter(sample); }
  void on_samples(const SampleBatch& batch) override { next_.on_samples(batch); }
  void on_stream(StreamId stream) override { next_.on_stream(stream); }
  void on_gpu_events(std::span<const GpuEvent> events) override { next_.on_gpu_events(events); }
  void on_launches(std::span<const Launch> launches) override { next_.on_launches(launches); }
  void on_collective(const Collective& collective) override { next_.on_collective(collective); }
  void on_reading(const Reading& reading) override { next_.on_reading(reading); }
  bool wants_spans(std::int64_t first_ns, std::int64_t last_ns) override {
    return next_.wants_spans(first_ns, last_ns);
  }
  bool wants_samples() override { return next_.wants_samples(); }

 private:
  EventSink& next_;
};

}  // namespace trainprof::model
