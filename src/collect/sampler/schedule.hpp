// Decides when the next sample is taken. Gaps are random, so that samples never fall in step with
// the job's own period.
#pragma once

#include <cstdint>
#include <optional>
#include <random>

namespace trainprof::sampler {

// Follows a rank's step number, as it is seen at each sample.
class Pace {
 public:
  void see(std::uint32_t step, std::int64_t now_ns);

  std::int64_t usual_step_ns() const { return static_cast<std::int64_t>(usual_ns_); }  // or 0
  // Whether the step under way, or those that have just ended, took far longer than usual.
  bool is_slow() const { return is_slow_; }

 private:
  std::uint32_t step_ = 0;
  std::int64_t changed_ns_ = 0;
  std::int64_t seen_ns_ = 0;
  double usual_ns_ = 0;
  int changes_ = 0;
  bool is_slow_ = false;
};

class Schedule {
 public:
  // Without a rate, it falls as the job goes on, and keeps to a budget of CPU time.
  Schedule(std::optional<int> fixed_rate, std::int64_t now_ns, std::uint32_t seed)
      : fixed_rate_(fixed_rate), fast_since_ns_(now_ns), random_(seed) {}

  void note_training_began(std::int64_t now_ns);

  struct Moment {
    std::int64_t time_ns;
    std::int64_t weight_ns;
  };
  // Times are rounded, which makes them cheap to store.
  Moment begin(std::int64_t now_ns);
  // Returns the time of the next.
  std::int64_t end(bool is_step_slow);
  // The CPU time that a moment took for each rank.
  void note_cost(std::int64_t cost_ns);

 private:
  double default_rate(bool is_step_slow);

  std::optional<int> fixed_rate_;
  std::int64_t fast_since_ns_;
  bool has_training_begun_ = false;
  std::minstd_rand random_;
  Moment last_{};
  std::int64_t gap_ns_ = 0;
  std::int64_t unit_ns_ = 1;
  double usual_cost_ns_ = 0;
  double burst_seconds_left_ = 0;
};

}  // namespace trainprof::sampler
