// What a block holds: a description of one process, and events of one of its streams, with every
// name that they use. docs/reference/recording-format.md has the grammar.
#pragma once

#include <bitset>
#include <optional>

#include "model/process.hpp"
#include "recording/gpu_sections.hpp"

namespace trainprof::recording {

class PayloadBuilder {
 public:
  bool has_name(model::NameId id) const { return has_name_[id]; }
  void add_name(model::NameId id, std::string_view text, std::string_view domain);
  void add_thread_name(std::uint32_t thread, std::string_view name);
  void add_step(const model::StepPart& part);
  void add_counter(const model::CounterSample& sample);
  // Ranges, marks, timers and phases.
  void add_spans(std::uint32_t thread, std::span<const model::Span> spans);
  void add_span(std::uint32_t thread, const model::Span& span);
  void add_reading(const model::Reading& reading);
  void add_gpu_event(const model::GpuEvent& event);
  void add_launch(const model::Launch& launch);
  void add_collective(const model::Collective& collective);
  // Samples keep a count of their own, and are not among the events.
  void add_samples(const model::SampleBatch& batch) { sampled_.append(batch); }

  std::uint64_t event_count() const { return event_count_; }
  std::size_t size() const {
    return names_.size() + thread_names_.size() + steps_[0].bytes.size() + steps_[1].bytes.size() +
           step_gc_.size() + counters_.size() + gpu_.size() + span_sections_.size() +
           span_names_.size() + span_gaps_.size() + span_durations_.size() + sampled_bytes();
  }

  // Returns the payload and starts a new one.
  std::string finish(const model::Process& process, model::StreamId stream);

 private:
  void close_spans();
  // Roughly.
  std::size_t sampled_bytes() const {
    return 2 * sampled_.samples.size() + 4 * (sampled_.stacks.size() - 1) +
           16 * sampled_.stacks.function_count() +
           2 * model::host_gauge_count * sampled_.host.size();
  }

  std::bitset<model::name_id_count> has_name_;
  std::uint64_t event_count_ = 0;
  std::string names_;
  std::string thread_names_;
  struct Steps {
    std::string bytes;
    std::int64_t last_end_ns = 0;
  };
  std::array<Steps, 2> steps_;  // the host's, then the device's
  std::string step_gc_;         // a number for each of the host's steps
  bool has_gc_ = false;
  GpuSections gpu_;
  std::string counters_;
  std::int64_t last_counter_ns_ = 0;
  model::SampleBatch sampled_;

  // Spans are kept in columns, which compress far better than rows.
  std::string span_sections_;
  std::string span_names_;
  std::string span_gaps_;
  std::string span_durations_;
  std::uint32_t span_thread_ = 0;
  std::int64_t last_span_end_ns_ = 0;
  std::uint64_t span_count_ = 0;
  std::pair<std::int64_t, std::int64_t> span_times_{INT64_MAX, INT64_MIN};
};

struct PayloadHeading {
  model::Process process;
  model::StreamId stream = 0;
  std::uint64_t event_count = 0;
  std::uint64_t unknown_sections = 0;
  bool has_samples = false;
  // If it has many spans and nothing else: the earliest beginning and the latest end.
  std::optional<std::pair<std::int64_t, std::int64_t>> span_times;
};

// Nothing if the payload is malformed.
std::optional<PayloadHeading> read_heading(std::string_view payload);

// False if the payload is malformed; the sink then has the events before the fault.
bool read_events(std::string_view payload, model::EventSink& sink);
std::vector<model::StepPart> read_step_parts(std::string_view payload);

}  // namespace trainprof::recording
