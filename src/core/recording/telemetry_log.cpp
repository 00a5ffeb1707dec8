#include "recording/telemetry_log.hpp"

#include "base/clock.hpp"
#include "recording/columns.hpp"

namespace trainprof::recording {
namespace {

constexpr std::size_t max_direct_bytes = 16 << 10;
constexpr std::size_t large_payload_bytes = 64 << 10;
constexpr std::int64_t max_recent_ns = 600 * base::ns_per_second;
constexpr std::size_t max_gathered_bytes = 256 << 10;

// The last digits of a long step's phases are noise, and would be a quarter of its bytes. The edges
// of the host's steps stay, since they decide which step an event is in.
model::StepPart to_microseconds(model::StepPart part) {
  if (part.end_ns - part.begin_ns < 100 * base::ns_per_ms) return part;
  const auto whole = [](std::int64_t ns) { return ns - ns % 1000; };
  for (std::int64_t& ns : part.phase_ns) ns = whole(ns);
  if (!part.is_on_device) return part;
  part.end_ns = whole(part.begin_ns) + whole(part.end_ns - part.begin_ns);
  part.begin_ns = whole(part.begin_ns);
  return part;
}

struct TelemetryCopier final : model::EventSink {
  explicit TelemetryCopier(PayloadBuilder& builder) : out(builder) {}

  void on_name(model::NameId id, std::string_view text, std::string_view domain) override {
    if (!out.has_name(id)) out.add_name(id, text, domain);
  }
  void on_thread_name(std::uint32_t thread, std::string_view name) override {
    out.add_thread_name(thread, name);
  }
  void on_step(const model::StepPart& part) override { out.add_step(to_microseconds(part)); }
  void on_spans(std::uint32_t thread, std::span<const model::Span> spans) override {
    for (const model::Span& span : spans) out.add_span(thread, span);
  }
  void on_counter(const model::CounterSample& sample) override { out.add_counter(sample); }
  bool wants_samples() override { return true; }
  void on_samples(const model::SampleBatch& batch) override { out.add_samples(batch); }
  void on_reading(const model::Reading& reading) override {
    const bool is_sampled = reading.gauge >= model::Gauge::temperature;
    const std::int64_t excess_ns = is_sampled ? reading.time_ns % base::ns_per_ms : 0;
    out.add_reading({reading.gauge, reading.time_ns - excess_ns, reading.value});
  }

  PayloadBuilder& out;
};

}  // namespace

std::vector<Block> TelemetryLog::add(std::string_view payload, BlockPacker& packer) {
  PayloadHeading heading = read_heading(payload).value();
  Block block{heading.process.number, model::telemetry_stream, heading.event_count};
  if (direct_bytes_ < max_direct_bytes) {
    block.bytes = packer.pack(payload);
    direct_bytes_ += block.bytes.size();
    return {std::move(block)};
  }
  std::vector<Block> blocks;
  if (payload.size() >= large_payload_bytes) {
    if (since_ns_) blocks.push_back(gather(packer));
    block.bytes = packer.pack(with_columns(payload));
    blocks.push_back(std::move(block));
    return blocks;
  }
  TelemetryCopier copier(recent_);
  read_events(payload, copier);
  process_ = std::move(heading.process);
  if (!since_ns_) since_ns_ = process_.updated_ns;
  if (process_.is_final || recent_.size() >= max_gathered_bytes ||
      process_.updated_ns - *since_ns_ >= max_recent_ns)
    return {gather(packer)};
  block.bytes = packer.pack(payload);
  block.role = Block::Role::recent;
  block.event_count = 0;
  return {std::move(block)};
}

Block TelemetryLog::gather(BlockPacker& packer) {
  since_ns_.reset();
  Block block{process_.number, model::telemetry_stream, recent_.event_count()};
  block.bytes = packer.pack(with_columns(recent_.finish(process_, model::telemetry_stream)));
  block.role = Block::Role::gathered;
  return block;
}

}  // namespace trainprof::recording
