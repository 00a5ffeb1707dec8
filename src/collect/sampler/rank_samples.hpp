// Where the sampler leaves what it has seen of one connected process, for the agent. Thread-safe,
// and nothing that can block is done under its lock.
#pragma once

#include <functional>
#include <mutex>
#include <span>

#include "model/samples.hpp"

namespace trainprof::sampler {

// What the process shows in its shared memory.
struct TrainingState {
  model::Phase phase = model::other;
  std::uint32_t step = 0;
  bool is_leaving = false;
  std::uint32_t python_minor = 0;                   // 0 if it is no Python
  std::vector<std::uint64_t> trainers;              // the pthread_t of each thread that has trained
  std::vector<model::PhaseCorrection> corrections;  // each is added once
  std::uint32_t corrections_seen = 0;
};

using TrainingStateReader = std::function<void(TrainingState&)>;

class RankSamples {
 public:
  // The samples' stacks are in `stacks`, which must be the same table until forget_stacks().
  void add(const model::StackTable& stacks, std::span<const model::StackSample> samples,
           std::uint64_t torn);
  void add(const model::HostReading& reading);
  void add(const model::PhaseCorrection& correction);
  void add(const model::SampleBatch& earlier);
  void forget_stacks();
  void set_present_line(model::Frame line);
  void set_note(std::string note);

  model::SampleBatch take();
  std::uint64_t taken() const;
  std::optional<model::Frame> present_line() const;
  std::optional<std::string> take_note();

 private:
  mutable std::mutex mutex_;
  model::SampleBatch batch_;
  std::optional<model::StackCopier> copier_;
  std::size_t held_bytes_ = 0;  // that `batch_` needs in a block, at most
  std::optional<model::Frame> present_line_;
  std::optional<std::string> note_;
};

}  // namespace trainprof::sampler
