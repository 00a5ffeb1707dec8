// Implements the function table of <trainprof/trainprof.h>, and the handlers for load and fork.
#include <pthread.h>
#include <trainprof/trainprof.h>

#include "probe/clock.hpp"
#include "probe/connection.hpp"
#include "probe/cuda_driver.hpp"
#include "probe/cuda_timers.hpp"
#include "probe/device_clock.hpp"
#include "probe/events.hpp"
#include "probe/gate.hpp"
#include "probe/gpu_port.hpp"
#include "probe/graph_capture.hpp"
#include "probe/phases.hpp"
#include "probe/ranges.hpp"
#include "probe/rank_activity.hpp"
#include "probe/steps.hpp"
#include "probe/thread_ring.hpp"

namespace trainprof::probe {
namespace {

void step(std::uint64_t tokens) {
  if (!connected()) return;
  end_step(wire::StepSource::api, now_ns(), tokens);
  publish_training_thread();
}

void set_rank(int rank, int world_size) {
  if (rank < 0 || rank >= world_size)
    return record_note("set_rank was given a rank outside its world size, and was ignored.");
  if (!connect_once(true)) return;
  connection.region.header().named_rank.store(static_cast<std::uint64_t>(rank) << 32 |
                                              static_cast<std::uint64_t>(world_size));
}

// With --nvtx-capture, the range alone is the trigger.
bool takes_calls() {
  if (!connected()) return false;
  if (connection.board->trigger_range[0] == 0) return true;
  record_note("start_capture() and stop_capture() are ignored under --nvtx-capture.");
  return false;
}

void start_capture() {
  if (takes_calls()) begin_trigger(Trigger::call);
}

void stop_capture() {
  if (takes_calls()) end_trigger(Trigger::call);
}

void leaving() {
  if (is_connected()) settle_batches();
  mark_leaving();
  flush_gpu_tracer();
  read_device_clock();
}

int once_identified(std::atomic<std::int32_t> wire::Header::*field) {
  if (!connected() || connection.region.header().identified_as == 0) return -1;
  return connection.region.header().*field;
}

template <auto Change, typename... Arguments>
void then_show_phase(Arguments... arguments) {
  Change(arguments...);
  publish_phase();
}

constexpr trainprof_api api{
    .step = step,
    .phase_begin = then_show_phase<begin_phase>,
    .phase_end = then_show_phase<end_phase>,
    .range_push = [](const char* name) { push_range(name, nullptr); },
    .range_pop = [] { pop_range(nullptr); },
    .mark = [](const char* name) { record_mark(name, nullptr); },
    .now_ns = now_ns,
    .timer = end_timer,
    .counter = record_counter,
    .set_rank = set_rank,
    .start_capture = start_capture,
    .stop_capture = stop_capture,
    .update_end = then_show_phase<end_optimizer_phase>,
    .leaving = leaving,
    .note = record_note,
    .current_step = [] { return std::uint64_t{current_step()}; },
    .torch_capture = [] { return connected() ? int{torch_capture()} : 0; },
    .capture_saved = record_saved_capture,
    .rank = [] { return once_identified(&wire::Header::rank); },
    .world_size = [] { return once_identified(&wire::Header::world_size); },
    .use_stream = [](void* stream) { use_stream(-1, stream); },
    .cuda_timer_start = start_cuda_timer,
    .cuda_timer_stop = stop_cuda_timer,
    .cuda_timed = record_cuda_timer,
    .reading = record_reading,
    .fact = record_fact,
    .input_tokens = add_input_tokens,
    .yield_cupti = yield_cupti,
    .timer_begin = begin_timer,
    .channel = find_channel,
    .call_enter = enter_call,
    .call_state = show_call,
    .is_connected = [] { return is_connected() ? 1 : 0; },
    .update_part = describe_update,
    .graph_begin = begin_graph,
    .graph_end = end_graph,
    .graph_replayed = count_replay,
    .use_device_stream = use_stream,
    .wait_begin = then_show_phase<begin_wait>,
    .queued_wait_begin = begin_queued_wait,
    .queued_wait_end = end_queued_wait,
    .set_overlapped = set_overlapped,
    .evaluation = then_show_phase<change_evaluation>,
    .batch = note_batch,
};

// Two writers would corrupt a ring. Only the forking thread exists in the child.
void reset_in_child() {
  disconnect_after_fork();
  thread_ring = {};
  forget_started_ranges();
  forget_steps();
  reset_gate();
  forget_backward_pass();
  forget_cuda_driver();
  forget_gpu();
  forget_gpu_tracer();
  forget_device_clock();
  forget_cuda_timers();
  forget_channels();
}

[[gnu::constructor]] void on_load() {
  // Not the thread's clock: in a static program, a loaded library has no thread storage.
  connection.start_ns = wire::now_ns();
  find_python();
  pthread_atfork(nullptr, nullptr, reset_in_child);
}

}  // namespace
}  // namespace trainprof::probe

// Null for a program built against a newer header than this probe knows.
extern "C" [[gnu::visibility("default")]] const trainprof_api* trainprof_get_api(int version) {
  return version <= TRAINPROF_API_VERSION ? &trainprof::probe::api : nullptr;
}
