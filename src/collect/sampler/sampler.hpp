// Samples the job's Python stacks and reads the host, on a thread that nothing waits for: reading a
// process that is stuck in a driver can block. Thread-safe.
#pragma once

#include <sys/types.h>

#include <memory>

#include "sampler/rank_samples.hpp"

namespace trainprof::sampler {

class Sampler {
 public:
  // In Hz; 0 leaves only the host's readings. See Schedule for the default.
  explicit Sampler(std::optional<int> rate);
  ~Sampler() { stop(); }
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;

  // The process is followed while the result is held. `read_state` is called on the sampler's
  // thread, and may outlive the result.
  std::shared_ptr<RankSamples> connect(pid_t pid, TrainingStateReader read_state);
  void stop();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace trainprof::sampler
