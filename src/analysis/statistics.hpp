// Every statistic in a report is computed here.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace trainprof::analysis {

struct Stats {
  std::uint64_t count = 0;
  double mean = 0;
  double median = 0;
  double std_dev = 0;  // of a sample; 0 for one value
  double min = 0;
  double max = 0;
  double total = 0;
  std::optional<double> percentage;  // of the rank's time; only for times
  double p95 = 0;                    // NaN if unknown: other programs' summaries lack it
};

// Takes any number of finite values in bounded memory. Quantiles are exact up to `exact_limit`
// values, and within 1% above.
class Accumulator {
 public:
  static constexpr std::size_t exact_limit = 100'000;

  void add(double value) {
    ++count_;
    total_ += value;
    const double deviation = value - mean_;
    mean_ += deviation / static_cast<double>(count_);
    squares_ += deviation * (value - mean_);
    if (count_ == 1 || value < min_) min_ = value;
    if (count_ == 1 || value > max_) max_ = value;
    if (count_ <= exact_limit) {
      values_.push_back(value);
    } else {
      add_to_buckets(value);
    }
  }

  std::uint64_t count() const { return count_; }
  std::size_t bytes_held() const {
    return values_.capacity() * sizeof(double) + buckets_.size() * 32;
  }

  // Nothing without values.
  std::optional<Stats> stats(std::optional<double> rank_seconds = std::nullopt);

 private:
  void add_to_buckets(double value);
  double quantile(double share);
  double nth_smallest(std::uint64_t index);

  std::uint64_t count_ = 0;
  long double total_ = 0;
  double mean_ = 0;
  double squares_ = 0;
  double min_ = 0;
  double max_ = 0;
  std::vector<double> values_;
  std::unordered_map<std::uint32_t, std::uint64_t> buckets_;
};

// Each of these takes at least one value.
double median_of(std::vector<double> values);
// The one that has `share` of the others below it.
double quantile_of(std::vector<double> values, double share);
double lower_median_of(std::vector<double> values);
// The standard deviation, if the values were normal; outliers do not move it.
double scatter_of(std::vector<double> values);

struct RankValue {
  int rank;
  double value;
};

struct Across {
  Stats stats;
  int min_index = 0;  // the lowest such rank
  int max_index = 0;
};

std::optional<Across> across(std::span<const RankValue> values);

}  // namespace trainprof::analysis
