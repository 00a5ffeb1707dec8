#include <bit>

#include "recording/columns.hpp"
#include "recording/payload.hpp"
#include "recording/sample_section.hpp"
#include "recording/sections.hpp"

namespace trainprof::recording {
namespace {

constexpr std::uint64_t max_name_id = model::name_id_count - 1;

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
    const StepFlags flags{in.number(StepFlags::max)};
    model::StepPart part{flags.source(), flags.phase_count() > 0, in.number()};
    part.is_on_device = is_on_device;
    part.begin_ns = in.time_after(last_end_ns);
    last_end_ns = part.end_ns = part.begin_ns + in.nanoseconds();
    part.tokens = in.number();
    for (std::size_t phase = 0; phase < flags.phase_count(); ++phase) {
      const std::int64_t ns = in.nanoseconds();
      // The time in a later version's phases counts as `other`.
      if (phase < part.phase_ns.size()) part.phase_ns[phase] = ns;
    }
    for (std::size_t phase = flags.phase_count(); part.has_phases && phase < model::other; ++phase)
      part.unknown_phases |= model::bit_of(static_cast<model::Phase>(phase));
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

// Most of a large recording's bytes pass through here. False if `column` has no further number.
inline bool next_number(std::string_view& column, std::uint64_t& number) {
  if (column.empty()) [[unlikely]]
    return false;
  number = static_cast<std::uint8_t>(column.front());
  column.remove_prefix(1);
  if (number < 0x80) return true;
  number &= 0x7F;
  for (int shift = 7; shift < 64 && !column.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(column.front());
    column.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

void read_spans(ByteReader& in, model::EventSink& sink) {
  const auto thread = static_cast<std::uint32_t>(in.number(UINT32_MAX));
  std::string_view names = in.text();
  std::string_view gaps = in.text();
  std::string_view durations = in.text();
  constexpr auto max_ns = static_cast<std::uint64_t>(model::max_ns);
  std::array<model::Span, 512> batch;
  std::uint64_t end_ns = 0;
  while (!names.empty() && !in.has_failed()) {
    std::size_t count = 0;
    while (count < batch.size() && !names.empty()) {
      std::uint64_t label = 0;
      std::uint64_t gap = 0;
      std::uint64_t duration_ns = 0;
      const bool is_whole = next_number(names, label) && next_number(gaps, gap) &&
                            next_number(durations, duration_ns);
      const std::uint64_t begin_ns = end_ns + static_cast<std::uint64_t>(unzigzag(gap));
      if (!is_whole || begin_ns > max_ns || duration_ns > max_ns) [[unlikely]] {
        in.fail();
        break;
      }
      end_ns = begin_ns + duration_ns;
      std::uint64_t kind = label & 3;
      if (label >> span_label_bits != 0) [[unlikely]] {
        kind |= label >> span_label_bits << 2;
        if (kind > static_cast<std::uint64_t>(model::last_span_kind)) continue;
      }
      batch[count++] = {static_cast<model::SpanKind>(kind), static_cast<model::NameId>(label >> 2),
                        static_cast<std::int64_t>(begin_ns), static_cast<std::int64_t>(end_ns)};
    }
    sink.on_spans(thread, {batch.data(), count});
  }
}

void read_section(Section tag, ByteReader& body, ByteReader& gc, model::EventSink& sink) {
  if (tag == Section::step_gc) gc = body;
  while (tag == Section::names && body.has_more()) read_name(body, sink);
  while (tag == Section::thread_names && body.has_more()) read_thread_name(body, sink);
  if (tag == Section::stream) sink.on_stream(static_cast<model::StreamId>(body.number(UINT32_MAX)));
  if (tag == Section::steps || tag == Section::device_steps)
    read_steps(body, tag == Section::device_steps, gc, sink);
  if (tag == Section::counters) read_counters(body, sink);
  if (tag == Section::spans) read_spans(body, sink);
  if (tag == Section::samples && sink.wants_samples()) {
    const model::SampleBatch batch = decode_samples(body);
    if (!body.has_failed()) sink.on_samples(batch);
  }
  read_gpu_section(tag, body, sink);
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
      if (!body.has_more()) return;
      const std::int64_t first_ns = body.time_after(0);
      heading.span_times = {first_ns, first_ns + body.nanoseconds()};
    } else if (tag == Section::samples) {
      heading.has_samples = true;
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
    if (tag != Section::columns) return read_section(tag, body, gc, sink);
    const auto [own_tag, bytes] = read_columns(body);
    ByteReader rows(bytes);
    read_section(own_tag, rows, gc, sink);
    if (rows.has_failed()) body.fail();
  });
}

std::vector<model::StepPart> read_step_parts(std::string_view payload) {
  struct Collector final : model::EventSink {
    void on_step(const model::StepPart& part) override { parts.push_back(part); }

    std::vector<model::StepPart> parts;
  } collector;
  read_events(payload, collector);
  return std::move(collector.parts);
}

}  // namespace trainprof::recording
