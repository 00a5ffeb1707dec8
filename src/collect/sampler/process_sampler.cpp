#include "sampler/process_sampler.hpp"

#include "base/clock.hpp"
#include "model/awaited_samples.hpp"

namespace trainprof::sampler {
namespace {

// A thread from C++ can reuse the state of one that has left Python, which the list's head hides.
constexpr std::int64_t listing_period_ns = base::ns_per_second;
constexpr std::int64_t look_period_ns = 30 * base::ns_per_ms;

bool is_asleep(model::ThreadState state) {
  return state == model::ThreadState::blocked || state == model::ThreadState::sleeping;
}

}  // namespace

void WakeRecord::add(RankWait wait, bool has_run) {
  constexpr int memory = 32;
  if (wait == RankWait::none) return;
  Share& share = wait == RankWait::has_ended ? at_end_ : during_;
  share.count = std::min(share.count + 1, memory);
  share.ran += ((has_run ? 1 : 0) - share.ran) / share.count;
}

bool WakeRecord::ends_waits() const {
  constexpr int least_count = 2;
  constexpr double least_share = 0.2;  // as one of a pool
  if (at_end_.count < least_count) return false;
  // Where samples are rarer than the waits, none is seen to go on.
  if (during_.count < least_count) return at_end_.ran > 1 - least_share;
  return at_end_.ran >= least_share + during_.ran;
}

void ProcessSampler::list_threads(std::int64_t now_ns) {
  next_listing_ns_ = now_ns + listing_period_ns;
  listed_ = reader_.threads();
  std::vector<Thread> known = std::exchange(threads_, {});
  const pid_t pid = reader_.memory().pid();
  for (const PythonThread& python : listed_) {
    const auto same = std::ranges::find(known, python, &Thread::python);
    if (same != known.end() && !same->last.has_ended) {
      threads_.push_back(std::move(*same));
      known.erase(same);
      continue;
    }
    std::optional<pid_t> id = find_thread(pid, python.native_id);
    // Some versions keep the parent's id after a fork.
    if (!id && &python == listed_.data()) id = pid;
    if (id) threads_.push_back({python, *id, ThreadWatch(pid, *id)});
    // A new thread has no id until it runs.
    if (!id && python.native_id == 0) next_listing_ns_ = now_ns + listing_period_ns / 50;
  }
}

// Returns whether it may have run.
bool ProcessSampler::update(Thread& thread, const SampleRequest& request, bool is_main) {
  using enum model::ThreadState;
  const bool was_stopped = thread.stack && thread.state != running && thread.state != unknown &&
                           thread.state != waiting_for_cpu;
  const bool has_run = thread.watch.has_run(request.now_ns, !was_stopped);
  if (!has_run && !is_main && thread.state != waiting_for_gil) return false;

  const ThreadWatch::State now = thread.watch.state(request.weight_ns);
  const auto holder = now.futex == 0 ? std::nullopt : reader_.gil_holder(now.futex, listed_);
  thread.state = holder ? waiting_for_gil : now.state;
  thread.gil_holder = holder.value_or(0);
  thread.last.has_ended = now.has_ended;
  if (!has_run && thread.state != running && !now.has_ended) return false;

  thread.ran_ns = request.now_ns;
  thread.stack = reader_.read(thread.python, thread.last, request.now_ns);
  if (thread.last.has_ended) {
    thread.stack = model::empty_stack;
    next_listing_ns_ = 0;
  }
  thread.is_in_waiting_place =
      thread.stack && is_asleep(thread.state) && model::is_idle_in(stacks_, *thread.stack);
  return true;
}

std::uint64_t ProcessSampler::sample(SampleRequest& request,
                                     std::vector<model::StackSample>& samples) {
  using model::ThreadRole;
  if (has_run_ && request.now_ns >= std::min(next_look_ns_, next_listing_ns_)) {
    if (request.now_ns >= next_listing_ns_ || reader_.has_new_thread())
      list_threads(request.now_ns);
    next_look_ns_ = request.now_ns + look_period_ns;
    has_run_ = threads_.empty();
  }
  if (threads_.empty()) return 0;
  // On a GPU, autograd's threads train too, but are younger.
  auto main = std::ranges::find_if(threads_, [&](const Thread& thread) {
    return std::ranges::count(request.trainers, thread.python.pthread) > 0;
  });
  if (main == threads_.end()) main = threads_.begin();
  trainer_id_ = main->id;

  std::uint64_t torn = 0;
  const auto add = [&](Thread& thread) {
    const bool is_main = &thread == &*main;
    const bool is_trainer = is_main && request.is_rank;
    const bool was_waiting = thread.is_in_waiting_place;
    const bool has_run = update(thread, request, is_trainer);
    has_run_ = has_run_ || has_run;
    if (is_trainer && was_waiting)
      request.rank_wait =
          has_run || !is_asleep(thread.state) ? RankWait::has_ended : RankWait::goes_on;
    if (is_trainer) request.is_gil_awaited = thread.state == model::ThreadState::waiting_for_gil;
    thread.wakes.add(request.rank_wait, has_run);
    torn += thread.stack ? 0 : 1;
    if (thread.stack.value_or(model::empty_stack) == model::empty_stack) return;
    const ThreadRole role = is_trainer           ? ThreadRole::rank
                            : request.is_rank    ? ThreadRole::thread
                            : is_loader_worker() ? ThreadRole::loader_worker
                                                 : ThreadRole::subprocess;
    const bool holds_gil = request.is_rank && !is_main && main->gil_holder == thread.python.state;
    const bool is_dormant = request.now_ns - thread.ran_ns > request.dormant_ns &&
                            !(is_main && role == ThreadRole::loader_worker);
    if (!is_trainer && !holds_gil && is_asleep(thread.state) &&
        (thread.is_in_waiting_place || is_dormant))
      return;
    const bool is_awaited = holds_gil || (!is_trainer && !request.is_gil_awaited &&
                                          is_asleep(thread.state) && thread.wakes.ends_waits());
    samples.push_back(
        {.stack = *thread.stack, .role = role, .state = thread.state, .is_awaited = is_awaited});
  };
  add(*main);
  for (Thread& thread : threads_) {
    if (&thread != &*main) add(thread);
  }
  return torn;
}

}  // namespace trainprof::sampler
