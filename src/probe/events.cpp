#include "probe/events.hpp"

#include <algorithm>
#include <bit>

#include "probe/names.hpp"
#include "probe/steps.hpp"
#include "probe/thread_ring.hpp"

namespace trainprof::probe {
namespace {

using wire::first_word;
using wire::Kind;
using wire::Word;

constexpr int untracked = -1;

// A started range lives at its id modulo the table's size.
struct StartedRange {
  std::atomic<std::uint64_t> id;
  wire::OpenRange range;
};
std::array<StartedRange, 65536> started;
std::atomic<std::uint64_t> last_started_id;
std::atomic<std::size_t> started_count;
constexpr std::uint64_t untracked_id = ~std::uint64_t{0};

wire::OpenRange open_range(const char* text, const char* domain) {
  const Name name = intern(text, domain);
  const std::int64_t begin_ns = now_ns();
  if (name.ends_step) begin_step_range(begin_ns);
  return {begin_ns, name.id, name.domain, name.ends_step};
}

void close_range(ThreadRing& ring, const wire::OpenRange& range) {
  const bool is_stored = detail_is_on();
  if (!is_stored && !range.ends_step) return;
  const std::int64_t end_ns = now_ns();
  if (range.ends_step) end_step(wire::StepSource::range, end_ns, 0);
  if (!is_stored) return;

  const auto gap = static_cast<Word>(end_ns - ring.last_range_end_ns);
  const auto duration = static_cast<Word>(end_ns - range.begin_ns);
  const bool is_written =
      (gap | duration) < wire::short_limit
          ? write_detail<1>(ring, {first_word(Kind::short_range, range.name,
                                              gap << wire::short_bits | duration)})
          : write_detail<3>(ring, {first_word(Kind::range, range.name),
                                   static_cast<Word>(range.begin_ns), static_cast<Word>(end_ns)});
  if (is_written) ring.last_range_end_ns = end_ns;
}

}  // namespace

int push_range(const char* text, const char* domain) {
  if (!connected()) return untracked;
  ThreadRing& ring = thread_ring;
  if (ring.untracked_depth > 0 || !has_slot(ring) ||
      ring.slot->depth.load(std::memory_order_relaxed) == wire::max_open_ranges) {
    ++ring.untracked_depth;
    return untracked;
  }
  const std::uint32_t depth = ring.slot->depth.load(std::memory_order_relaxed);
  ring.slot->open[depth] = open_range(text, domain);
  ring.slot->depth.store(depth + 1, std::memory_order_release);
  return static_cast<int>(depth);
}

int pop_range(const char* domain) {
  if (!connected()) return untracked;
  ThreadRing& ring = thread_ring;
  if (ring.untracked_depth > 0) {
    --ring.untracked_depth;
    count_dropped_detail();
    return untracked;
  }
  if (ring.slot == nullptr) return untracked;

  // Each domain has a stack of its own, interleaved here with the others.
  const wire::NameId domain_id = domain == nullptr ? wire::no_name : intern(domain).id;
  auto& open = ring.slot->open;
  const std::uint32_t depth = ring.slot->depth.load(std::memory_order_relaxed);
  for (std::uint32_t index = depth; index-- > 0;) {
    if (open[index].domain != domain_id) continue;
    close_range(ring, open[index]);
    for (std::uint32_t above = index + 1; above < depth; ++above) open[above - 1] = open[above];
    ring.slot->depth.store(depth - 1, std::memory_order_release);
    return static_cast<int>(index);
  }
  return untracked;
}

std::uint64_t start_range(const char* text, const char* domain) {
  if (!connected()) return untracked_id;
  if (started_count.fetch_add(1) >= started.size()) {
    started_count.fetch_sub(1);
    return untracked_id;
  }
  for (;;) {
    const std::uint64_t id = last_started_id.fetch_add(1) + 1;
    StartedRange& entry = started[id % started.size()];
    std::uint64_t vacant = 0;
    if (!entry.id.compare_exchange_strong(vacant, id)) continue;
    entry.range = open_range(text, domain);
    return id;
  }
}

void end_range(std::uint64_t id) {
  if (id == 0 || !connected()) return;
  if (id == untracked_id) return count_dropped_detail();
  StartedRange& entry = started[id % started.size()];
  if (entry.id.load() != id) return;
  const wire::OpenRange range = entry.range;
  if (!entry.id.compare_exchange_strong(id, 0)) return;
  started_count.fetch_sub(1);
  close_range(thread_ring, range);
}

void forget_started_ranges() {
  if (started_count.exchange(0) == 0) return;
  for (StartedRange& entry : started) entry.id.store(0, std::memory_order_relaxed);
}

void record_mark(const char* text, const char* domain) {
  if (!connected() || !detail_is_on()) return;
  write_detail<2>(thread_ring,
                  {first_word(Kind::mark, intern(text, domain).id), static_cast<Word>(now_ns())});
}

void record_timer(const char* text, std::int64_t begin_ns) {
  const std::int64_t end_ns = now_ns();
  if (!connected()) return;
  write_telemetry<3>({first_word(Kind::timer, intern(text).id),
                      static_cast<Word>(std::clamp<std::int64_t>(begin_ns, 0, end_ns)),
                      static_cast<Word>(end_ns)});
}

void record_counter(const char* text, double value) {
  if (!connected()) return;
  write_telemetry<3>({first_word(Kind::counter, intern(text).id), static_cast<Word>(now_ns()),
                      std::bit_cast<Word>(value)});
}

void record_note(const char* text) {
  if (connected()) write_telemetry<1>({first_word(Kind::note, intern(text).id)});
}

void name_thread(std::uint32_t thread_id, const char* text) {
  if (connected()) write_telemetry<1>({first_word(Kind::thread_name, intern(text).id, thread_id)});
}

}  // namespace trainprof::probe
