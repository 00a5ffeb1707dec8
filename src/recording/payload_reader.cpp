#include <bit>

#include "recording/payload.hpp"
#include "recording/sections.hpp"

namespace trainprof::recording {
namespace {

constexpr std::uint64_t max_name_id = model::name_id_count - 1;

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

void read_name(ByteReader& in, model::EventSink& sink) {
  const auto id = static_cast<model::NameId>(in.number(max_name_id));
  const std::string_view text = in.text();
  const std::string_view domain = in.text();
  if (!in.has_failed()) sink.on_name(id, text, domain);
}

void read_thread_name(ByteReader& in, model::EventSink& sink) {
  const auto thread = static_cast<std::uint32_t>(in.number(UINT32_MAX));
  const std::string_view name = in.text();
  if (!in.has_failed()) sink.on_thread_name(thread, name);
}

void read_steps(ByteReader& in, bool is_on_device, ByteReader& gc, model::EventSink& sink) {
  for (std::int64_t last_end_ns = 0; in.has_more();) {
    const std::uint64_t flags = in.number(5);
    model::StepPart part{static_cast<model::StepSource>(flags >> 1), (flags & 1) != 0, in.number()};
    part.is_on_device = is_on_device;
    part.begin_ns = in.time_after(last_end_ns);
    last_end_ns = part.end_ns = part.begin_ns + in.nanoseconds();
    part.tokens = in.number();
    if (part.has_phases) {
      for (std::int64_t& ns : part.phase_ns) ns = in.nanoseconds();
    }
    if (!is_on_device && gc.has_more()) part.gc_ns = gc.nanoseconds();
    if (gc.has_failed()) in.fail();
    if (!in.has_failed()) sink.on_step(part);
  }
}

void read_counters(ByteReader& in, model::EventSink& sink) {
  for (std::int64_t last_ns = 0; in.has_more();) {
    const model::CounterSample sample{static_cast<model::NameId>(in.number(max_name_id)),
                                      in.time_after(last_ns), std::bit_cast<double>(in.number())};
    last_ns = sample.time_ns;
    if (!in.has_failed()) sink.on_counter(sample);
  }
}

void read_spans(ByteReader& in, model::EventSink& sink) {
  const auto thread = static_cast<std::uint32_t>(in.number(UINT32_MAX));
  ByteReader names(in.text());
  ByteReader gaps(in.text());
  ByteReader durations(in.text());
  std::array<model::Span, 512> batch;
  std::int64_t last_end_ns = 0;
  while (names.has_more() && !in.has_failed()) {
    std::size_t count = 0;
    for (; count < batch.size() && names.has_more(); ++count) {
      const std::uint64_t name = names.number(max_name_id << 2 | 3);
      const std::int64_t begin_ns = gaps.time_after(last_end_ns);
      last_end_ns = begin_ns + durations.nanoseconds();
      if (names.has_failed() || gaps.has_failed() || durations.has_failed()) {
        in.fail();
        break;
      }
      batch[count] = {static_cast<model::SpanKind>(name & 3), static_cast<model::NameId>(name >> 2),
                      begin_ns, last_end_ns};
    }
    sink.on_spans(thread, {batch.data(), count});
  }
}

}  // namespace

std::optional<PayloadHeading> read_heading(std::string_view payload) {
  PayloadHeading heading;
  bool has_process = false;
  const bool is_well_formed = for_each_section(payload, [&](Section tag, ByteReader& body) {
    if (tag == Section::process) {
      heading.process = decode_process(body);
      has_process = true;
    } else if (tag == Section::stream) {
      heading.stream = static_cast<model::StreamId>(body.number(UINT32_MAX));
      heading.event_count = body.number();
    } else if (tag > last_section) {
      ++heading.unknown_sections;
    }
  });
  if (!is_well_formed || !has_process) return std::nullopt;
  return heading;
}

bool read_events(std::string_view payload, model::EventSink& sink) {
  ByteReader gc("");
  return for_each_section(payload, [&](Section tag, ByteReader& body) {
    if (tag == Section::step_gc) gc = body;
    while (tag == Section::names && body.has_more()) read_name(body, sink);
    while (tag == Section::thread_names && body.has_more()) read_thread_name(body, sink);
    if (tag == Section::stream)
      sink.on_stream(static_cast<model::StreamId>(body.number(UINT32_MAX)));
    if (tag == Section::steps || tag == Section::device_steps)
      read_steps(body, tag == Section::device_steps, gc, sink);
    if (tag == Section::counters) read_counters(body, sink);
    if (tag == Section::spans) read_spans(body, sink);
    read_gpu_section(tag, body, sink);
  });
}

}  // namespace trainprof::recording
