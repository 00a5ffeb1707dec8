// A payload is a series of sections, each a tag and counted bytes. Readers pass over tags that they
// do not know, and over bytes after the fields that they know in `process` and `stream`.
#pragma once

#include "model/process.hpp"
#include "recording/bytes.hpp"

namespace trainprof::recording {

enum class Section : std::uint8_t {
  process = 1,
  stream,
  names,
  thread_names,
  steps,
  counters,
  spans,
  device_steps,
  cuda_timers,
  readings,
  gpu_events,
  launches,
  collectives,
  step_gc,
  columns,
  samples
};
inline constexpr Section last_section = Section::samples;

// The first number of a stored step: whether phases follow (1 bit), its source (2), and how many
// more phases it has than the five of the first release.
struct StepFlags {
  static constexpr std::size_t first_phase_count = 5;
  static constexpr std::uint64_t max = 511;

  std::uint64_t bits;

  static StepFlags of(const model::StepPart& part) {
    const auto source = static_cast<std::uint64_t>(part.source) << 1;
    return {part.has_phases ? 1 | source | (part.phase_ns.size() - first_phase_count) << 3
                            : source};
  }
  model::StepSource source() const { return static_cast<model::StepSource>(bits >> 1 & 3); }
  std::size_t phase_count() const { return bits % 2 == 0 ? 0 : first_phase_count + (bits >> 3); }
};

// A stored span's label: the low 2 bits of its kind, its name (16), and the rest of its kind.
inline constexpr int span_label_bits = 18;
inline std::uint64_t span_label(const model::Span& span) {
  const auto kind = static_cast<std::uint64_t>(span.kind);
  return (kind & 3) | std::uint64_t{span.name} << 2 | kind >> 2 << span_label_bits;
}

inline void put_section(std::string& out, Section tag, std::string_view body) {
  if (body.empty()) return;
  put_number(out, static_cast<std::uint64_t>(tag));
  put_text(out, body);
}

// Calls `visit(tag, body)` for each section; false if any is malformed.
template <typename Visit>
bool for_each_section(std::string_view payload, Visit visit) {
  ByteReader in(payload);
  while (in.has_more()) {
    const auto tag = static_cast<Section>(std::min<std::uint64_t>(in.number(), 255));
    ByteReader body(in.text());
    if (in.has_failed()) return false;
    visit(tag, body);
    if (body.has_failed()) return false;
  }
  return true;
}

// 0 for none, or else one more than the value.
template <typename Number>
void put_optional(std::string& out, const std::optional<Number>& value) {
  put_number(out, value ? static_cast<std::uint64_t>(*value) + 1 : 0);
}

template <typename Number>
std::optional<Number> get_optional(ByteReader& in, Number max) {
  const std::uint64_t number = in.number(static_cast<std::uint64_t>(max) + 1);
  if (number == 0) return std::nullopt;
  return static_cast<Number>(number - 1);
}

// Until a process is final, only the tally of `stream` is written: the other streams' latest events
// may not have reached the file yet, and would look lost.
std::string encode_process(const model::Process& process, model::StreamId stream);
model::Process decode_process(ByteReader& in);

}  // namespace trainprof::recording
