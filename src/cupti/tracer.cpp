#include "cupti/tracer.hpp"

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "cupti/buffers.hpp"
#include "cupti/calls.hpp"
#include "cupti/clock.hpp"
#include "cupti/host.hpp"
#include "cupti/library.hpp"
#include "cupti/pump.hpp"
#include "cupti/windows.hpp"

namespace trainprof::cupti {
namespace {

constexpr std::array work_kinds{Kind::concurrent_kernel, Kind::copy, Kind::peer_copy, Kind::memset};
constexpr int max_wait_seconds = 10;

constinit std::atomic<wire::WindowId> followed = 0;  // traced, or known not to be possible
constinit thread_local bool is_switching = false;
constinit thread_local bool wants_detach = false;
constinit thread_local std::uint32_t seen_correlation = 0;

pthread_mutex_t switching = PTHREAD_MUTEX_INITIALIZER;  // for the rest
bool is_bound = false;
void* subscriber = nullptr;
bool has_subscribed = false;
bool is_tracing = false;
bool has_ended = false;

void on_call(void* /*user*/, Domain /*domain*/, CallId call, const void* data) {
  const auto& details = *static_cast<const CallbackData*>(data);
  if (details.site != Site::exit) return;
  if (call == driver_profiler_start) probe->start_capture();
  if (call == driver_profiler_stop) probe->stop_capture();
  if (call != driver_get_version) return;
  seen_correlation = details.correlation;
  if (!std::exchange(wants_detach, false)) return;
  library.unsubscribe(std::exchange(subscriber, nullptr));
  library.finalize();
}

void on_buffer_requested(std::uint8_t** bytes, std::size_t* size, std::size_t* max_records) {
  const int error = errno;
  *max_records = 0;
  lend_buffer(bytes, size);
  publish_pending_windows();
  errno = error;
}

void on_buffer_completed(void* /*context*/, std::uint32_t /*stream*/, std::uint8_t* bytes,
                         std::size_t /*size*/, std::size_t used) {
  return_buffer(bytes, used);
}

bool has_worked(int result) {
  if (result == success) return true;
  const char* text = nullptr;
  if (result == multiple_subscribers) {
    note_no_kernels(
        "another profiler, such as nsys or torch.profiler, has CUPTI, which serves one at a time.");
  } else if (library.describe(result, &text) == success && text != nullptr) {
    note_no_kernels("CUPTI answered %s; see: trainprof doctor", text);
  } else {
    note_no_kernels("CUPTI answered with error %d; see: trainprof doctor", result);
  }
  return false;
}

bool subscribe() {
  if (const char* const holder = probe->cupti_holder()) {
    note_no_kernels(
        "%s has taken CUPTI, which serves one at a time. Those from before it began are kept.",
        holder);
    return false;
  }
  if (subscriber != nullptr) return true;
  // Tried for each window, since the job may have loaded libcupti meanwhile.
  if (!is_bound && bind_library()) {
    is_bound = true;
    choose_calls(board->level);
  }
  if (!is_bound || !has_worked(library.subscribe(&subscriber, on_call, nullptr))) {
    subscriber = nullptr;
    return false;
  }
  // After CUPTI's own exit handlers were registered, so that this one runs before them.
  if (!std::exchange(has_subscribed, true)) std::atexit(finish_at_exit);
  const bool has_clock = has_default_clock();
  if (!has_clock) note_no_kernels("another profiler has left CUPTI with a clock of its own.");
  const bool is_ready =
      has_clock && has_worked(library.set_thread_ids(system_thread_ids)) &&

      has_worked(library.set_buffer_callbacks(on_buffer_requested, on_buffer_completed));
  if (!is_ready) library.unsubscribe(std::exchange(subscriber, nullptr));
  return is_ready;
}

bool watches_profiler_calls() {
  return board->follows_cuda_profiler != 0 && board->backend == wire::Backend::native;
}

std::uint32_t next_correlation() {
  seen_correlation = 0;
  library.enable_callback(1, subscriber, Domain::driver, driver_get_version);
  call_driver_get_version();
  library.enable_callback(0, subscriber, Domain::driver, driver_get_version);
  return seen_correlation;
}

// Only on the way out of a CUDA call is that safe from the job's other threads.
void detach() {
  std::uint32_t version = 0;
  if (library.version(&version) != success || version < first_version_that_detaches) return;
  if (subscriber == nullptr && library.subscribe(&subscriber, on_call, nullptr) != success)
    subscriber = nullptr;
  if (subscriber == nullptr) return;
  wants_detach = true;
  library.enable_callback(1, subscriber, Domain::driver, driver_get_version);
  call_driver_get_version();
  wants_detach = false;
}

void switch_off() {
  if (!std::exchange(is_tracing, false)) return;
  trace_calls(false);
  for (const Kind kind : work_kinds) library.disable(kind);
  close_window();
}

void switch_on(wire::WindowId window) {
  if (has_ended || !subscribe()) return;
  const bool follows_another = has_pending_window();
  open_window(window, follows_another ? next_correlation() : 0);
  is_tracing = true;
  const auto enables = [](Kind kind) { return has_worked(library.enable(kind)); };
  // Only traced calls give their work correlation ids.
  const bool needs_calls = board->level > 0 || follows_another;
  if (!std::ranges::all_of(work_kinds, enables) || (needs_calls && !has_worked(trace_calls(true))))
    switch_off();
}

void match_wanted_window() {
  const wire::WindowId wanted = probe->wanted_capture();
  if (wanted == followed) return;
  switch_off();
  if (wanted != 0) switch_on(wanted);
  followed = wanted;
}

// CUPTI's calls may come back to us, through the probe.
void exclusively(const auto& function) {
  if (std::exchange(is_switching, true)) return;
  if (const Lock lock(switching, max_wait_seconds); lock) {
    const BesideGraphCapture relaxed;
    function();
  }
  is_switching = false;
}

}  // namespace

void start_tracer() {
  bind_driver();
  if (watches_profiler_calls() && subscribe()) {
    for (const CallId call : {driver_profiler_start, driver_profiler_stop})
      has_worked(library.enable_callback(1, subscriber, Domain::driver, call));
  }
  match_wanted_window();
}

void follow_windows() {
  if (probe->wanted_capture() != followed) exclusively(match_wanted_window);
}

void end_tracing() {
  exclusively([] {
    switch_off();
    // Someone who took CUPTI is still to be named in each later window.
    has_ended = probe->cupti_holder() == nullptr;
    followed = 0;
  });
}

bool holds_cupti() {
  const Lock lock(switching, max_wait_seconds);
  return lock && subscriber != nullptr;
}

void release_cupti(bool no_trace) {
  exclusively([no_trace] {
    const bool is_needed = has_pending_window() || (watches_profiler_calls() && !no_trace);
    if (is_needed) return;
    if (no_trace && has_subscribed) detach();
    if (subscriber != nullptr) library.unsubscribe(std::exchange(subscriber, nullptr));
  });
}

}  // namespace trainprof::cupti
