#include "cupti/pump.hpp"

#include <unistd.h>

#include <csignal>

#include "cupti/buffers.hpp"
#include "cupti/host.hpp"
#include "cupti/library.hpp"
#include "cupti/records.hpp"
#include "cupti/tracer.hpp"
#include "cupti/windows.hpp"

namespace trainprof::cupti {
namespace {

// A rank that is blocked reaches no step boundary, so the thread looks at the board for it.
constexpr unsigned look_period_us = 20'000;
constexpr std::int64_t flush_period_ns = 200'000'000;

constexpr int exit_patience_seconds = 2;
constexpr int hand_over_patience_seconds = 10;

pthread_mutex_t pumping = PTHREAD_MUTEX_INITIALIZER;
constinit std::atomic<bool> has_finished = false;
pid_t owner = 0;

void store_completed() {
  while (Buffer* const buffer = take_completed()) {
    store_records(*buffer);
    recycle(buffer);
  }
}

void flush(bool is_forced) {
  const BesideGraphCapture relaxed;
  const std::uint64_t lent = buffers_lent();
  library.flush(is_forced ? flush_forced : 0);
  store_completed();
  if (is_forced) give_up_on_buffers(lent);
  std::size_t dropped = 0;
  if (library.take_dropped(nullptr, 0, &dropped) == success && dropped > 0)
    probe->count_dropped(newest_window(), dropped);
  retire_windows();
}

// Waits that long at most for the GPU to finish what it has been given.
void flush_all(int patience_seconds, bool may_force) {
  const std::int64_t deadline_ns = wire::now_ns() + std::int64_t{patience_seconds} * 1'000'000'000;
  const Lock lock(pumping, patience_seconds);
  if (!lock || !holds_cupti() || !may_get_records()) return;
  const std::uint64_t lent = buffers_lent();
  for (flush(false); awaits_buffer(lent) && wire::now_ns() < deadline_ns; flush(false))
    usleep(1000);
  if (may_force) flush(true);
}

void* pump(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "trainprof-cupti");
  for (std::int64_t next_flush_ns = 0;; usleep(look_period_us)) {
    const Lock lock(pumping);
    if (has_finished) return nullptr;
    follow_windows();
    store_completed();
    // Before the first buffer there is nothing to flush, and cuInit may still be at work.
    const bool is_due = wire::now_ns() >= next_flush_ns && buffers_lent() > 0;
    if (!is_due && !has_closed_window()) continue;
    next_flush_ns = wire::now_ns() + flush_period_ns;
    if (!holds_cupti()) continue;
    may_get_records() ? flush(is_window_overdue()) : release_cupti(false);
  }
}

}  // namespace

bool start_pump(void (*prepare)()) {
  const Lock lock(pumping);
  owner = getpid();
  // The job's signals are for the job's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, nullptr, pump, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!has_started) return false;
  pthread_detach(thread);
  prepare();
  return true;
}

void flush_before_leaving() {
  note_leaving();
  flush_all(exit_patience_seconds, false);
}

void finish_at_exit() {
  // In a forked child, a flush would wait for ever for CUPTI's thread.
  if (getpid() != owner) return;
  has_finished = true;
  end_tracing();
  flush_all(exit_patience_seconds, true);
}

void hand_over_cupti() {
  end_tracing();
  flush_all(hand_over_patience_seconds, true);
  if (const Lock lock(pumping, hand_over_patience_seconds); lock) release_cupti(true);
  follow_windows();
}

}  // namespace trainprof::cupti
