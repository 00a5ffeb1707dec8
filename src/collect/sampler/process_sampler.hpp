// Samples the threads of one CPython process.
#pragma once

#include "sampler/stack_reader.hpp"
#include "sampler/thread_watch.hpp"

namespace trainprof::sampler {

// Whether the training thread was waiting for another at the sample before, and still is.
enum class RankWait : std::uint8_t { none, goes_on, has_ended };

// Tells a sleeping thread that the rank waits for, as one that fetches batches, from one that only
// keeps time: the first runs when a wait ends, far more often than while it goes on.
class WakeRecord {
 public:
  void add(RankWait wait, bool has_run);
  bool ends_waits() const;

 private:
  struct Share {
    int count = 0;
    double ran = 0;
  };
  Share during_;
  Share at_end_;
};

struct SampleRequest {
  std::int64_t now_ns = 0;
  std::int64_t weight_ns = 0;
  // A thread that has slept for longer than this is taken to be waiting for work.
  std::int64_t dormant_ns = 0;
  // The sample of the rank's own process sets these two.
  RankWait rank_wait = RankWait::none;
  bool is_gil_awaited = false;
  bool is_rank = false;                     // or a process under one
  std::span<const std::uint64_t> trainers;  // the pthread_t of each thread that has trained
};

class ProcessSampler {
 public:
  ProcessSampler(pid_t pid, const PythonRuntime& runtime, model::StackTable& stacks)
      : stacks_(stacks), reader_(pid, runtime, stacks) {}

  // Appends the samples of its threads, without time or phase, and returns how many were torn. That
  // of a rank's training thread comes first.
  std::uint64_t sample(SampleRequest& request, std::vector<model::StackSample>& samples);

  // False once the process has ended, or runs another program.
  bool is_still_python() { return reader_.runtime().is_in(reader_.memory()); }
  const PythonRuntime& runtime() const { return reader_.runtime(); }
  bool is_loader_worker() const { return reader_.is_loader_worker(); }
  pid_t trainer_id() const { return trainer_id_; }

 private:
  struct Thread {
    PythonThread python;
    pid_t id;
    ThreadWatch watch;
    LastStack last;
    std::optional<model::StackId> stack;  // nothing if the last read was torn
    model::ThreadState state = model::ThreadState::unknown;
    bool is_in_waiting_place = false;
    std::int64_t ran_ns = 0;
    Address gil_holder = 0;
    WakeRecord wakes;
  };

  void list_threads(std::int64_t now_ns);
  bool update(Thread& thread, const SampleRequest& request, bool is_main);

  const model::StackTable& stacks_;
  StackReader reader_;
  std::vector<PythonThread> listed_;
  std::vector<Thread> threads_;  // those of `listed_` that the kernel knows
  std::int64_t next_listing_ns_ = 0;
  std::int64_t next_look_ns_ = 0;  // for a new thread
  bool has_run_ = true;            // since the last of those
  pid_t trainer_id_ = 0;
};

}  // namespace trainprof::sampler
