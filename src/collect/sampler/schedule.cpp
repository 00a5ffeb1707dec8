#include "sampler/schedule.hpp"

#include <algorithm>
#include <cmath>

#include "base/clock.hpp"

namespace trainprof::sampler {
namespace {

constexpr double startup_rate = 50;
constexpr double first_steps_rate = 100;
constexpr double fast_seconds = 30;  // then the rate falls with the job's age
constexpr double long_job_rate = 5;
constexpr double slow_step_rate = 50;
constexpr double slow_step_time_share = 1.0 / 100;  // that may be sampled at that rate
constexpr double max_burst_seconds = 10;
constexpr double long_job_core_share = 0.0035;  // for each rank; it grows with the rate's root

}  // namespace

void Pace::see(std::uint32_t step, std::int64_t now_ns) {
  constexpr int changes_to_learn = 5;
  constexpr double slow_ratio = 1.5;
  const auto gap_ns = static_cast<double>(now_ns - std::exchange(seen_ns_, now_ns));
  const auto since_ns = static_cast<double>(now_ns - changed_ns_);
  const double steps = step > step_ ? step - step_ : 0;
  // The step ended at some time within the last gap, and so one more may nearly have.
  is_slow_ = changes_ > changes_to_learn &&
             since_ns - (steps > 0 ? gap_ns : 0) > slow_ratio * usual_ns_ * std::max(steps, 1.0);
  if (step == step_) return;
  if (step_ > 1 && steps > 0)
    usual_ns_ += (since_ns / steps - usual_ns_) / std::min(++changes_, 64);
  step_ = step;
  changed_ns_ = now_ns;
}

void Schedule::note_training_began(std::int64_t now_ns) {
  has_training_begun_ = true;
  fast_since_ns_ = now_ns;
}

Schedule::Moment Schedule::begin(std::int64_t now_ns) {
  const std::int64_t time_ns = std::max(now_ns - now_ns % unit_ns_, last_.time_ns + 1);
  // Of a time in which we were suspended, or had nothing to sample, nothing is known.
  const std::int64_t passed_ns = time_ns - last_.time_ns;
  return last_ = {time_ns, passed_ns > gap_ns_ + base::ns_per_second ? gap_ns_ : passed_ns};
}

double Schedule::default_rate(bool is_step_slow) {
  const double peak = has_training_begun_ ? first_steps_rate : startup_rate;
  const double age = std::max(fast_seconds, base::to_seconds(last_.time_ns - fast_since_ns_));
  double rate = std::max(peak * fast_seconds / age, long_job_rate);
  burst_seconds_left_ =
      std::min(burst_seconds_left_ + slow_step_time_share * base::to_seconds(last_.weight_ns),
               max_burst_seconds);
  if (is_step_slow && rate < slow_step_rate && burst_seconds_left_ >= 1 / slow_step_rate) {
    rate = slow_step_rate;
    burst_seconds_left_ -= 1 / rate;
  }
  const double budget_ns = 1e9 * long_job_core_share * std::sqrt(rate / long_job_rate);
  return std::clamp(budget_ns / std::max(usual_cost_ns_, 1.0), 1.0, rate);
}

void Schedule::note_cost(std::int64_t cost_ns) {
  usual_cost_ns_ += (static_cast<double>(cost_ns) - usual_cost_ns_) / 8;
}

std::int64_t Schedule::end(bool is_step_slow) {
  const double rate = fixed_rate_ ? *fixed_rate_ : default_rate(is_step_slow);
  unit_ns_ = rate <= 20 ? base::ns_per_ms : base::ns_per_ms / (rate <= 200 ? 10 : 100);
  const int sixteenths = std::uniform_int_distribution(8, 24)(random_);
  gap_ns_ = std::llround(1e9 / rate * sixteenths / 16 / static_cast<double>(unit_ns_)) * unit_ns_;
  return last_.time_ns - last_.time_ns % unit_ns_ + gap_ns_;
}

}  // namespace trainprof::sampler
