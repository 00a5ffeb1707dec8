// The floor under which a loss is not reported, what healthy jobs lose anyway, and the tests that
// tell a loss from noise. Every rule decides with these.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace trainprof::analysis {

// The least share of training time that makes a finding.
inline constexpr double min_lost_share = 0.03;
// A scheduler alone moves a step by this much.
inline constexpr double min_excess_seconds = 0.001;
// The accepted chance that noise passes one kind of test, anywhere in a job.
inline constexpr double max_false_alarm_chance = 1e-4;
// The same for delays that come and go, whose several signs and sizes are all tried.
inline constexpr double max_chance_of_delays = 1e-5;
// Noise is never quite even, so a difference in how often something happens counts only from this
// ratio on, however significant it is.
inline constexpr double min_ratio = 4;
// A busy machine seldom causes so long a delay, so it needs less statistical evidence.
inline constexpr double min_obvious_delay_seconds = 0.1;
inline constexpr double max_chance_of_obvious_delays = 0.002;

// Cores differ in speed, and change with their neighbours' load. On a CPU, work that is slower in
// every phase alike by less than this share is noise.
inline constexpr double cpu_speed_noise = 0.2;
// A pass differs by this share between healthy replicas, and with a GPU's temperature.
inline constexpr double pass_noise = 0.05;
// Waiting for the slowest of many healthy ranks can cost this share.
inline constexpr double jitter_loss = 0.08;

// The shares of a step that a healthy job may spend on what all its ranks do. Such a loss is
// reported if it exceeds these by the floor, and takes `min_shared_seconds`.
inline constexpr double usual_data_share = 0.02;
inline constexpr double usual_other_share = 0.07;  // the loss; clipping and clearing gradients
inline constexpr double usual_launch_share = 0.12;
inline constexpr double usual_transfer_share = 0.12;
// Without a GPU the cores that compute also communicate, and a rank that is merely not scheduled
// looks like a slow network.
inline constexpr double usual_transfer_share_on_cpu = 0.57;
// Waiting for a core. Without a GPU, the threads that communicate and load take the same cores.
inline constexpr double usual_queue_share = 0.07;
inline constexpr double usual_queue_share_on_cpu = 0.2;
inline constexpr double min_shared_seconds = 0.002;

// A busy machine stalls a job now and then. So a stall must take this many steps' time, and be
// under a timer or take a second; or there must be so many that they cost `min_share_of_stalls`, or
// several in one short phase.
inline constexpr double min_stall_steps = 2;
inline constexpr double min_lone_stall_steps = 4;
inline constexpr double min_lone_stall_seconds = 1;
inline constexpr double min_share_of_stalls = 0.1;

// By how much a step is longer than a baseline.
struct Excess {
  std::uint32_t row;  // in the step table
  float seconds;
  float step_seconds;
};

std::vector<double> values_of(std::span<const Excess> steps,
                              float Excess::*field = &Excess::seconds);
// These need at least one step.
double median_in(std::span<const Excess> steps, float Excess::*field = &Excess::seconds);
double sum_of(std::span<const Excess> steps, float Excess::*field = &Excess::seconds);

// Estimates the standard deviation from the changes between neighbouring steps, so that a slow
// stretch does not count as noise. Infinite without two steps.
double noise_in(std::span<const Excess> steps, float Excess::*field = &Excess::seconds);

struct NoiseModel {
  std::size_t ranks = 1;   // any of which might pass by chance
  bool is_on_gpu = false;  // no scheduler disturbs such times, so their noise is independent
};

// Whether the excess is steady in `steps`, which are `all` or a stretch of them.
bool is_clear_of_noise(std::span<const Excess> steps, std::span<const Excess> all,
                       NoiseModel noise);

// The logarithm of the chance of at least `hits` in `tries`, each with the chance `rate`.
double log_chance_of(double hits, double tries, double rate);
double log_binomial(double all, double chosen);

}  // namespace trainprof::analysis
