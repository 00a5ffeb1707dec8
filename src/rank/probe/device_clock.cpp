#include "probe/device_clock.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <string_view>
#include <utility>

#include "probe/clock.hpp"
#include "probe/cuda_driver.hpp"
#include "probe/events.hpp"
#include "probe/keep_errno.hpp"
#include "probe/steps.hpp"
#include "probe/stream_timer.hpp"

namespace trainprof::probe {
namespace {

using Outcome = CudaScope::Outcome;

struct DeviceClock {
  const CudaDriver* driver;
  std::optional<CudaDevice> device;
  void* stream;
  Phase work_phase;  // the last that was not a wait
  bool is_waiting;
  StreamTimer timer;
  std::array<CudaEvent, StreamTimer::max_events> events;
  // Those that have been read, to be used again rather than new ones made.
  std::array<CudaEvent, StreamTimer::max_events> spare_events;
  std::size_t spare_count;

  CudaEvent& event(std::uint64_t number) { return events[number % events.size()]; }
};

// Mapped at the first use, so that a job without a GPU has none, and a forked child can start anew.
constinit std::atomic<DeviceClock*> state = nullptr;
constinit SpinLock lock;  // for what that points to

constinit std::atomic<bool> is_overlapped = false;
constinit thread_local char this_thread = 0;
constinit std::atomic<const char*> trainer = nullptr;  // the thread that ended the last step

// Reads the events that the GPU has passed, except the newest `left_out`.
void read_events(DeviceClock& clock, const CudaScope& cuda, std::uint64_t left_out) {
  StreamTimer& timer = clock.timer;
  while (timer.unread_event() + left_out < timer.next_event()) {
    const std::uint64_t number = timer.unread_event();
    const std::int64_t asked_ns = now_ns();
    std::int64_t elapsed_ns = 0;
    const Outcome outcome =
        number == 0 ? Outcome::failed
                    : cuda.read(clock.event(number - 1), clock.event(number), elapsed_ns);
    if (outcome == Outcome::not_now) {
      timer.not_passed(asked_ns);
      break;
    }
    timer.read(outcome == Outcome::done ? std::optional(elapsed_ns) : std::nullopt, now_ns());
    if (number > 0)
      clock.spare_events[clock.spare_count++] = std::exchange(clock.event(number - 1), {});
  }
  while (const std::optional<wire::Step> step = timer.take_step(now_ns()))
    write_to_step_ring(*step);
}

void record_event(DeviceClock& clock, const CudaScope& cuda, std::int64_t host_ns) {
  CudaEvent& event = clock.event(clock.timer.next_event());
  if (event.handle == nullptr && clock.spare_count > 0)
    event = clock.spare_events[--clock.spare_count];
  clock.timer.recorded(cuda.record(event, clock.stream) == Outcome::done, host_ns);
}

Interval within_work_phase(DeviceClock& clock, Interval next) {
  clock.is_waiting = next.wait != Wait::none;
  if (!clock.is_waiting) clock.work_phase = next.phase;
  clock.timer.set_overlapped(is_overlapped.load(std::memory_order_relaxed));
  return {clock.work_phase, next.wait, next.site};
}

// Not inlined, since its caller runs for each of thousands of waits and should stay small.
[[gnu::noinline]] void record_and_read(DeviceClock& clock, std::int64_t host_ns) {
  const KeepErrno keep;
  const CudaScope cuda(*clock.driver, clock.device);
  record_event(clock, cuda, host_ns);
  if (!clock.timer.is_sampling()) read_events(clock, cuda, 1);
}

void begin_interval(DeviceClock& clock, Interval next, std::int64_t host_ns) {
  if (clock.timer.begin_interval(within_work_phase(clock, next), host_ns))
    record_and_read(clock, host_ns);
}

// Null unless the calling thread is followed.
DeviceClock* clock_for(bool helps) {
  return helps || trainer == &this_thread ? state.load(std::memory_order_acquire) : nullptr;
}

void read_at_exit() {
  const std::int64_t deadline_ns = now_ns() + exit_timeout_ns;
  while (!read_device_clock() && now_ns() < deadline_ns) usleep(1000);
}

void start_clock() {
  const CudaDriver* const driver = find_cuda_driver();
  if (driver == nullptr) return;
  void* const memory = mmap(nullptr, sizeof(DeviceClock), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  auto* const clock = new (memory) DeviceClock{.driver = driver, .work_phase = Phase::other};
  const char* const connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  clock->timer.set_one_queue(connections != nullptr && std::string_view(connections) == "1");
  trainer = &this_thread;
  state = clock;
  // Registered after the CUDA runtime's own handler, it runs before that.
  std::atexit(read_at_exit);
}

}  // namespace

void use_stream(int device, void* handle) {
  const KeepErrno keep;
  lock.with([&] {
    if (state == nullptr) start_clock();
    DeviceClock* const clock = state;
    if (clock == nullptr) return;
    clock->stream = handle;
    if (clock->device && clock->device->number == device) return;
    clock->device = device >= 0 ? retain_device(*clock->driver, device) : std::nullopt;
  });
}

int timed_device() {
  int device = -1;
  if (const DeviceClock* const clock = state.load(std::memory_order_acquire))
    lock.with([&] { device = clock->device ? clock->device->number : -1; });
  return device;
}

void mark_overlap(bool value, bool helps) {
  const bool begins = value && !is_overlapped.load(std::memory_order_relaxed);
  is_overlapped.store(value, std::memory_order_relaxed);
  DeviceClock* const clock = begins ? clock_for(helps) : nullptr;
  if (clock == nullptr || !clock->timer.has_one_queue()) return;
  lock.with([&] {
    const std::int64_t host_ns = now_ns();
    if (!clock->is_waiting && clock->timer.begin_overlap(host_ns)) record_and_read(*clock, host_ns);
  });
}

void mark_phase_on_device(Interval next, bool helps, std::int64_t now_ns) {
  if (DeviceClock* const clock = clock_for(helps))
    lock.with([&] { begin_interval(*clock, next, now_ns); });
}

bool mark_queued_wait(std::uint32_t site, bool helps) {
  bool has_begun = false;
  if (DeviceClock* const clock = clock_for(helps)) {
    lock.with([&] {
      has_begun = !clock->is_waiting;
      if (has_begun) begin_interval(*clock, {Phase::comm_wait, Wait::on_stream, site}, now_ns());
    });
  }
  return has_begun;
}

void end_queued_wait() {
  if (DeviceClock* const clock = state.load(std::memory_order_acquire))
    lock.with([&] { begin_interval(*clock, {clock->work_phase, Wait::none}, now_ns()); });
}

void claim_on_device(Phase claimant, std::int64_t since_ns, std::int64_t now_ns) {
  if (DeviceClock* const clock = clock_for(false))
    lock.with([&] { clock->timer.claim(claimant, since_ns, now_ns); });
}

void mark_step_on_device(const wire::Step& step, Phase phase) {
  DeviceClock* const clock = state.load(std::memory_order_acquire);
  if (clock == nullptr) return;
  lock.with([&] {
    const KeepErrno keep;
    const CudaScope cuda(*clock->driver, clock->device);
    if (trainer.exchange(&this_thread) != &this_thread) clock->timer.invalidate_step();
    const Interval next =
        within_work_phase(*clock, {phase, phase == Phase::comm_wait ? Wait::on_host : Wait::none});
    if (clock->timer.end_step({step.source, step.has_phases, step.number}, next, step.end_ns))
      record_event(*clock, cuda, step.end_ns);
    read_events(*clock, cuda, 0);
  });
}

bool read_device_clock() {
  DeviceClock* const clock = state.load();
  if (clock == nullptr || !is_connected()) return true;
  const KeepErrno keep;
  bool has_read_all = true;
  lock.with([&] {
    read_events(*clock, CudaScope(*clock->driver, clock->device), 0);
    has_read_all = clock->timer.unread_event() == clock->timer.next_event();
  });
  return has_read_all;
}

void forget_device_clock() {
  state = nullptr;
  lock.clear_after_fork();
  trainer = nullptr;
}

}  // namespace trainprof::probe
