#include "cupti/windows.hpp"

#include "cupti/buffers.hpp"
#include "cupti/host.hpp"

namespace trainprof::cupti {
namespace {

// Work that is queued at a step's end may take long; someone is waiting for a `stop`.
constexpr std::int64_t patience_ns = 60'000'000'000;
constexpr std::int64_t stop_patience_ns = 2'000'000'000;

struct Pending {
  wire::WindowId id;
  std::uint32_t first_correlation;
  std::int64_t closed_ns;  // 0 while it is open
  std::uint64_t last_buffer;
};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
std::array<Pending, 4096> ring;
std::uint64_t begin = 0;
std::uint64_t end = 0;
bool is_leaving = false;

Pending& at(std::uint64_t index) { return ring[index % ring.size()]; }

void publish() {
  const bool has_buffers = awaits_buffer(UINT64_MAX);
  if (!has_buffers && !probe->is_connected()) return;
  wire::WindowId first = 0;
  wire::WindowId last = 0;
  for (std::uint64_t index = begin; index < end && (has_buffers || !is_leaving); ++index) {
    first = first == 0 ? at(index).id : std::min(first, at(index).id);
    last = std::max(last, at(index).id);
  }
  probe->set_unflushed(first, last);
}

}  // namespace

void open_window(wire::WindowId id, std::uint32_t first_correlation) {
  const Lock lock(mutex);
  if (end - begin == ring.size()) ++begin;
  at(end++) = {id, first_correlation};
  publish();
}

void close_window() {
  const Lock lock(mutex);
  at(end - 1).closed_ns = wire::now_ns();
  at(end - 1).last_buffer = buffers_lent();
}

bool has_pending_window() {
  const Lock lock(mutex);
  return begin < end;
}

bool has_closed_window() {
  const Lock lock(mutex);
  return begin < end && at(begin).closed_ns != 0;
}

wire::WindowId window_of(std::uint32_t correlation) {
  const Lock lock(mutex);
  std::uint64_t index = end - 1;
  // Ids wrap around.
  const auto is_before = [&](std::uint32_t first) {
    return correlation != 0 && first != 0 && static_cast<std::int32_t>(correlation - first) < 0;
  };
  while (index > begin && is_before(at(index).first_correlation)) --index;
  return at(index).id;
}

wire::WindowId newest_window() { return window_of(0); }

void retire_windows() {
  const Lock lock(mutex);
  while (begin < end && at(begin).closed_ns != 0 && !awaits_buffer(at(begin).last_buffer)) ++begin;
  publish();
}

bool is_window_overdue() {
  const Lock lock(mutex);
  if (begin == end || at(begin).closed_ns == 0) return false;
  const bool is_stopped = board->windows[at(begin).id].is_cut != 0;
  return wire::now_ns() - at(begin).closed_ns > (is_stopped ? stop_patience_ns : patience_ns);
}

void publish_pending_windows() {
  const Lock lock(mutex);
  publish();
}

void note_leaving() {
  const Lock lock(mutex);
  is_leaving = true;
}

}  // namespace trainprof::cupti
