// Whether memory keeps growing, on a GPU or a host. It compares the minimum of each part of the
// run, so that the rise and fall within a step does not count.
#pragma once

#include "analysis/result.hpp"

namespace trainprof::analysis {

// What it takes to count as growth.
struct GrowthTest {
  std::size_t min_samples;
  double min_bytes;
  double min_share_of_held;
  double min_late_pace;     // in the last third of the run, as a share of the mean
  double min_over_scatter;  // of the samples, from one to the next
};

struct Growth {
  MemorySample first;
  MemorySample last;
  MemorySample latest;            // of all the samples
  std::optional<StepSpan> steps;  // from `first` on

  double bytes() const { return last.bytes - first.bytes; }
  std::optional<double> per_step() const;
  std::optional<double> per_second() const;
  // "4 MiB more each step, 1.2 GiB at the last reading"
  std::string describe() const;
};

std::optional<Growth> growth_in(std::span<const MemorySample> all, const GrowthTest& test);

struct TimeLeft {
  std::optional<double> steps;
  std::optional<double> seconds;

  // Until `growth` has taken `bytes` more.
  TimeLeft(const Growth& growth, std::optional<double> bytes);
  // "within 3 hours (1,200 steps)". It needs the seconds.
  std::string describe() const;
};

std::string bytes_in_words(double bytes);

}  // namespace trainprof::analysis
