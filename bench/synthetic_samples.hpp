// The stack samples and host readings of synthetic_run's ranks: a thread that trains a transformer,
// and loader workers that are always busy.
#pragma once

#include <random>

#include "model/events.hpp"
#include "model/samples.hpp"

namespace trainprof::bench {

// A made-up program. Some of its stacks are far more likely than others.
class SyntheticCode {
 public:
  struct Stacks {
    std::vector<model::StackId> ids;
    std::vector<double> bounds;  // the sums of their weights

    model::StackId draw(std::mt19937_64& random) const;
  };

  SyntheticCode();

  model::StackTable table;
  std::array<Stacks, model::phases.size()> of_rank;  // by phase
  Stacks of_workers;
  model::StackId slow_line = model::empty_stack;  // in a worker

 private:
  model::StackId call(model::StackId caller, const std::string& file, const char* name, int line);
  Stacks grow(model::StackId root, std::size_t count, bool has_modules);
  std::string made_up_name();

  std::mt19937_64 random_;
};

class SyntheticSampler {
 public:
  // `seed` is the rank's own. The slow rank's workers are mostly at the slow line.
  SyntheticSampler(const SyntheticCode& code, int rate, bool is_slow, std::uint64_t seed,
                   std::int64_t start_ns);

  // Samples up to the end of the step.
  void follow(const model::StepPart& step);
  // What was sampled since the last call.
  model::SampleBatch take();

 private:
  void add_moment(model::Phase phase);
  void add_reading();

  const SyntheticCode& code_;
  std::int64_t period_ns_;
  bool is_slow_;
  std::mt19937_64 random_;
  std::int64_t time_ns_;  // of the next moment
  std::int64_t weight_ns_ = 0;
  std::vector<model::StackSample> samples_;  // with stacks of `code_`
  std::uint64_t taken_ = 0;
  model::HostReading reading_;  // the last
  std::vector<model::HostReading> readings_;
};

}  // namespace trainprof::bench
