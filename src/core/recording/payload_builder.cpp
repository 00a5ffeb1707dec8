#include <bit>
#include <utility>

#include "recording/payload.hpp"
#include "recording/sample_section.hpp"
#include "recording/sections.hpp"

namespace trainprof::recording {

void PayloadBuilder::add_name(model::NameId id, std::string_view text, std::string_view domain) {
  has_name_.set(id);
  put_number(names_, id);
  put_text(names_, text);
  put_text(names_, domain);
}

void PayloadBuilder::add_thread_name(std::uint32_t thread, std::string_view name) {
  put_number(thread_names_, thread);
  put_text(thread_names_, name);
}

void PayloadBuilder::add_step(const model::StepPart& part) {
  auto& [out, last_end_ns] = steps_[part.is_on_device ? 1 : 0];
  put_number(out, StepFlags::of(part).bits);
  put_number(out, part.number);
  put_signed(out, part.begin_ns - last_end_ns);
  put_number(out, static_cast<std::uint64_t>(part.end_ns - part.begin_ns));
  put_number(out, part.tokens);
  if (part.has_phases) {
    for (const std::int64_t ns : part.phase_ns) put_number(out, static_cast<std::uint64_t>(ns));
  }
  if (!part.is_on_device) {
    put_number(step_gc_, static_cast<std::uint64_t>(part.gc_ns));
    has_gc_ = has_gc_ || part.gc_ns != 0;
  }
  last_end_ns = part.end_ns;
  ++event_count_;
}

void PayloadBuilder::add_span(std::uint32_t thread, const model::Span& span) {
  if (span.kind != model::SpanKind::cuda_timer) return add_spans(thread, {&span, 1});
  gpu_.add_cuda_timer(thread, span);
  ++event_count_;
}

void PayloadBuilder::add_reading(const model::Reading& reading) {
  gpu_.add(reading);
  ++event_count_;
}

void PayloadBuilder::add_gpu_event(const model::GpuEvent& event) {
  gpu_.add(event);
  ++event_count_;
}

void PayloadBuilder::add_launch(const model::Launch& launch) {
  gpu_.add(launch);
  ++event_count_;
}

void PayloadBuilder::add_collective(const model::Collective& collective) {
  gpu_.add(collective);
  ++event_count_;
}

void PayloadBuilder::add_counter(const model::CounterSample& sample) {
  put_number(counters_, sample.name);
  put_signed(counters_, sample.time_ns - last_counter_ns_);
  put_number(counters_, std::bit_cast<std::uint64_t>(sample.value));
  last_counter_ns_ = sample.time_ns;
  ++event_count_;
}

void PayloadBuilder::add_spans(std::uint32_t thread, std::span<const model::Span> spans) {
  if (thread != span_thread_) close_spans();
  span_thread_ = thread;
  const auto extend = [&](std::string& column, auto number_of) {
    const std::size_t size = column.size();
    column.resize(size + spans.size() * max_number_bytes);
    char* end = column.data() + size;
    for (const model::Span& span : spans) end = put_number(end, number_of(span));
    column.resize(static_cast<std::size_t>(end - column.data()));
  };
  extend(span_names_, [](const model::Span& span) { return span_label(span); });
  extend(span_gaps_, [end_ns = last_span_end_ns_](const model::Span& span) mutable {
    return zigzag(span.begin_ns - std::exchange(end_ns, span.end_ns));
  });
  extend(span_durations_, [](const model::Span& span) {
    return static_cast<std::uint64_t>(span.end_ns - span.begin_ns);
  });
  if (!spans.empty()) last_span_end_ns_ = spans.back().end_ns;
  auto [first_ns, last_ns] = span_times_;
  for (const model::Span& span : spans) {
    first_ns = std::min(first_ns, span.begin_ns);
    last_ns = std::max(last_ns, span.end_ns);
  }
  span_times_ = {first_ns, last_ns};
  span_count_ += spans.size();
  event_count_ += spans.size();
}

void PayloadBuilder::close_spans() {
  if (span_names_.empty()) return;
  std::string body;
  put_number(body, span_thread_);
  for (std::string* column : {&span_names_, &span_gaps_, &span_durations_}) {
    put_text(body, *column);
    column->clear();
  }
  put_section(span_sections_, Section::spans, body);
  last_span_end_ns_ = 0;
}

std::string PayloadBuilder::finish(const model::Process& process, model::StreamId stream) {
  close_spans();
  std::string heading;
  put_number(heading, stream);
  put_number(heading, event_count_);
  // Skipping a block saves time only if it has many spans and nothing else.
  constexpr std::uint64_t many_spans = 1000;
  if (span_count_ >= many_spans && span_count_ == event_count_ && thread_names_.empty() &&
      sampled_.empty()) {
    put_signed(heading, span_times_.first);
    put_number(heading, static_cast<std::uint64_t>(span_times_.second - span_times_.first));
  }

  std::string payload;
  put_section(payload, Section::process, encode_process(process, stream));
  put_section(payload, Section::stream, heading);
  put_section(payload, Section::names, names_);
  put_section(payload, Section::thread_names, thread_names_);
  if (has_gc_) put_section(payload, Section::step_gc, step_gc_);
  put_section(payload, Section::steps, steps_[0].bytes);
  put_section(payload, Section::device_steps, steps_[1].bytes);
  put_section(payload, Section::counters, counters_);
  payload += span_sections_;
  gpu_.append_to(payload);
  if (!sampled_.empty()) put_section(payload, Section::samples, encode_samples(sampled_));
  *this = {};
  return payload;
}

}  // namespace trainprof::recording
