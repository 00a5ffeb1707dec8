#include "probe/device_clock.hpp"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "probe/clock.hpp"
#include "probe/cuda_driver.hpp"
#include "probe/events.hpp"
#include "probe/keep_errno.hpp"
#include "probe/step_ring.hpp"

namespace trainprof::probe {
namespace {

using Outcome = CudaScope::Outcome;

// A mark costs some microseconds. A loop over tiny modules would feel that, so a step has this
// many, and earns more as it lasts.
constexpr std::int64_t free_marks = 256;
constexpr std::int64_t ns_for_another_mark = 500'000;

struct Mark {
  CudaEvent event;
  Phase next_phase;
  bool follows_gap;  // a boundary before it has no mark
  bool ends_step;
  wire::StepSource source;
  bool has_phases;
  std::uint64_t step;
  std::int64_t host_ns;
};

// Marks from `read` up to `written` wait for the GPU; the one before `read` is their origin.
struct Marks {
  std::array<Mark, 8192> ring;
  std::uint64_t written;
  std::uint64_t read;

  Mark& at(std::uint64_t index) { return ring[index % ring.size()]; }
};

// The step whose marks are being written.
struct Writing {
  Phase phase;
  bool has_gap;
  std::int64_t begin_ns;
  std::int64_t marks;
};

// The step whose marks are being read.
struct Reading {
  bool is_whole;
  wire::StepSource source;
  PhaseTotals totals;
  std::int64_t lag_ns;  // of a mark on another stream, behind one before it
  std::int64_t last_end_ns;
};

constinit std::atomic<const CudaDriver*> driver = nullptr;
constinit std::atomic<void*> stream = nullptr;
constinit thread_local char this_thread = 0;
constinit std::atomic<const char*> trainer = nullptr;  // the thread that ended the last step

constinit SpinLock lock;  // for these three
Marks marks;
Writing writing;
Reading reading;

void finish_step(const Mark& mark) {
  std::int64_t duration_ns = 0;
  for (const std::int64_t ns : reading.totals.ns) duration_ns += ns;
  // The GPU passed the mark after the host made it, and before now.
  const std::int64_t end_ns =
      std::min(std::max(reading.last_end_ns + duration_ns, mark.host_ns), now_ns());
  if (reading.is_whole && reading.source == mark.source && duration_ns <= end_ns) {
    wire::Step step{.source = mark.source,
                    .has_phases = mark.has_phases,
                    .is_on_device = true,
                    .number = mark.step,
                    .begin_ns = end_ns - duration_ns,
                    .end_ns = end_ns};
    std::copy_n(reading.totals.ns.begin(), wire::phase_count, step.phase_ns.begin());
    write_to_step_ring(step);
  }
  reading = {true, mark.source, {}, reading.lag_ns, end_ns};
}

void read_marks(const CudaScope& cuda) {
  for (; marks.read < marks.written; ++marks.read) {
    const Mark& mark = marks.at(marks.read);
    const Mark& origin = marks.at(marks.read - 1);
    std::int64_t elapsed_ns = 0;
    const Outcome outcome =
        marks.read == 0 ? Outcome::failed : cuda.read(origin.event, mark.event, elapsed_ns);
    if (outcome == Outcome::not_now) return;
    if (outcome == Outcome::failed || mark.follows_gap) reading.is_whole = false;
    elapsed_ns = outcome == Outcome::done ? elapsed_ns - reading.lag_ns : 0;
    reading.lag_ns = std::max<std::int64_t>(-elapsed_ns, 0);
    reading.totals[origin.next_phase] += std::max<std::int64_t>(elapsed_ns, 0);
    if (mark.ends_step) finish_step(mark);
  }
}

// Null if no mark could be made.
Mark* add_mark(const CudaScope& cuda, std::int64_t host_ns) {
  const auto has_room = [] { return marks.written - marks.read < marks.ring.size() - 1; };
  if (!has_room()) read_marks(cuda);
  Mark& mark = marks.at(marks.written);
  if (!has_room() || cuda.record(mark.event, stream.load()) != Outcome::done) {
    writing.has_gap = true;
    return nullptr;
  }
  mark = {.event = mark.event,
          .next_phase = writing.phase,
          .follows_gap = std::exchange(writing.has_gap, false),
          .host_ns = host_ns};
  ++marks.written;
  return &mark;
}

// An optimizer's end is also the step's, and needs no second event.
Mark* mark_made_at(std::int64_t host_ns) {
  if (marks.read == marks.written || writing.has_gap) return nullptr;
  Mark& last = marks.at(marks.written - 1);
  return last.host_ns == host_ns && !last.ends_step ? &last : nullptr;
}

void read_at_exit() {
  const std::int64_t deadline_ns = now_ns() + exit_patience_ns;
  while (!read_device_clock() && now_ns() < deadline_ns) usleep(1000);
}

}  // namespace

void use_stream(void* handle) {
  stream = handle;
  if (driver.load() != nullptr) return;
  const CudaDriver* const found = find_cuda_driver();
  // Registered after the CUDA runtime's own handler, it runs before that.
  if (found != nullptr && driver.exchange(found) == nullptr) std::atexit(read_at_exit);
}

void mark_phase_on_device(Phase phase, bool helps, std::int64_t now_ns) {
  const CudaDriver* const cuda = driver.load(std::memory_order_relaxed);
  if (cuda == nullptr || (trainer != &this_thread && !(helps && trainer != nullptr))) return;
  lock.with([&] {
    if (std::exchange(writing.phase, phase) == phase || writing.has_gap) return;
    if (++writing.marks > free_marks + (now_ns - writing.begin_ns) / ns_for_another_mark) {
      writing.has_gap = true;
      return;
    }
    const KeepErrno keep;
    add_mark(CudaScope(*cuda), now_ns);
  });
}

void mark_step_on_device(const wire::Step& step, Phase phase) {
  const CudaDriver* const found = driver.load(std::memory_order_relaxed);
  if (found == nullptr) return;
  lock.with([&] {
    const KeepErrno keep;
    const CudaScope cuda(*found);
    const bool is_other_thread = trainer.exchange(&this_thread) != &this_thread;
    writing = {phase, writing.has_gap || is_other_thread, step.end_ns, 0};
    Mark* mark = mark_made_at(step.end_ns);
    if (mark == nullptr) mark = add_mark(cuda, step.end_ns);
    if (mark != nullptr) {
      mark->ends_step = true;
      mark->source = step.source;
      mark->has_phases = step.has_phases;
      mark->step = step.number;
    }
    read_marks(cuda);
  });
}

bool read_device_clock() {
  const CudaDriver* const cuda = driver.load();
  if (cuda == nullptr || !is_connected()) return true;
  const KeepErrno keep;
  bool has_read_all = true;
  lock.with([&] {
    read_marks(CudaScope(*cuda));
    has_read_all = marks.read == marks.written;
  });
  return has_read_all;
}

void forget_device_clock() {
  driver = nullptr;
  lock.clear_after_fork();
  marks.written = marks.read = 0;
  trainer = nullptr;
  writing = {};
  reading = {};
}

}  // namespace trainprof::probe
