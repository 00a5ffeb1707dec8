// What a process did, as every source delivers it. Times are its host's monotonic clock.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "model/gpu_events.hpp"
#include "model/phases.hpp"
#include "model/samples.hpp"

namespace trainprof::model {

// Times and durations stay within 36 years, so that sums of a few cannot overflow.
inline constexpr std::int64_t max_ns = std::int64_t{1} << 60;

// What ends a step. If a process uses several sources, `api` overrides `range`, which overrides
// `automatic`. All override `batch`, which is for a job without an optimizer.
enum class StepSource : std::uint8_t { automatic, range, api, batch };
inline constexpr StepSource last_step_source = StepSource::batch;

// Consecutive parts with one number make one step, as when two optimizers are applied.
// StepAssembler joins them.
struct StepPart {
  StepSource source = StepSource::automatic;
  bool has_phases = false;
  std::uint64_t number = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t tokens = 0;  // 0 if unknown
  PhaseNs phase_ns{};
  // A part that was timed on the GPU's stream too comes again, later, with those times.
  bool is_on_device = false;
  std::int64_t gc_ns = 0;  // in Python's garbage collector, during any of the phases
  // Those that an older recording or a trace cannot show. Their time is in the other phases.
  PhaseSet unknown_phases = 0;

  bool knows(Phase phase) const { return has_phases && (unknown_phases & bit_of(phase)) == 0; }
  bool operator==(const StepPart&) const = default;
};

// Events belong to a stream: the telemetry, or the capture of that number.
using StreamId = std::uint32_t;
inline constexpr StreamId telemetry_stream = 0;

inline constexpr std::size_t name_id_count = 65536;

// The name under which all are counted that did not fit a process's table, or a report.
inline constexpr std::string_view pooled_name = "(other names)";

// A CUDA timer begins when the host started it, and lasts as long as the GPU took. An operation is
// a framework's operator or a Python function, which only imported traces have.
enum class SpanKind : std::uint8_t { range, mark, timer, phase, cuda_timer, operation };
inline constexpr SpanKind last_span_kind = SpanKind::operation;

struct Span {
  SpanKind kind;
  NameId name;
  std::int64_t begin_ns;
  std::int64_t end_ns;

  bool operator==(const Span&) const = default;
};

struct CounterSample {
  NameId name;
  std::int64_t time_ns;
  double value;
};

// Receives a process's events. A name is defined before its first use, and perhaps again later.
// Events for which a sink has no override are ignored.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void on_name(NameId /*id*/, std::string_view /*text*/, std::string_view /*domain*/) {}
  virtual void on_thread_name(std::uint32_t /*thread*/, std::string_view /*name*/) {}
  virtual void on_step(const StepPart& /*part*/) {}
  virtual void on_spans(std::uint32_t /*thread*/, std::span<const Span> /*spans*/) {}
  virtual void on_counter(const CounterSample& /*sample*/) {}
  // Batches come in order, a little before or after the steps that they are of.
  virtual void on_samples(const SampleBatch& /*batch*/) {}

  // The following events belong to this stream. Streams can be interleaved.
  virtual void on_stream(StreamId /*stream*/) {}
  virtual void on_gpu_events(std::span<const GpuEvent> /*events*/) {}
  virtual void on_launches(std::span<const Launch> /*launches*/) {}
  virtual void on_collective(const Collective& /*collective*/) {}
  virtual void on_reading(const Reading& /*reading*/) {}

  // A source may ask before it reads many spans, the first of which begins at `first_ns` and the
  // last of which ends at `last_ns`. If they are not wanted, it leaves out them and their names.
  virtual bool wants_spans(std::int64_t /*first_ns*/, std::int64_t /*last_ns*/) { return true; }
  // Decoding them takes time, so a source may ask first.
  virtual bool wants_samples() { return false; }
};

}  // namespace trainprof::model
