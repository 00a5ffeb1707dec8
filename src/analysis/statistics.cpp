#include "analysis/statistics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace trainprof::analysis {
namespace {

// A bucket is a double's sign, exponent and six leading bits, so its middle is within 1/128.
constexpr int ignored_bits = 46;

std::uint32_t bucket_of(double value) {
  return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(value) >> ignored_bits);
}

double middle_of(std::uint32_t bucket) {
  if (bucket == bucket_of(0.0) || bucket == bucket_of(-0.0)) return 0;
  return std::bit_cast<double>((std::uint64_t{bucket} * 2 + 1) << (ignored_bits - 1));
}

}  // namespace

void Accumulator::add_to_buckets(double value) {
  if (!values_.empty()) {
    for (const double earlier : std::exchange(values_, {})) ++buckets_[bucket_of(earlier)];
  }
  ++buckets_[bucket_of(value)];
}

double Accumulator::nth_smallest(std::uint64_t index) {
  if (buckets_.empty()) {
    const auto nth = values_.begin() + static_cast<std::ptrdiff_t>(index);
    std::ranges::nth_element(values_, nth);
    return *nth;
  }
  std::vector<std::pair<double, std::uint64_t>> counts;
  counts.reserve(buckets_.size());
  for (const auto& [bucket, count] : buckets_) counts.emplace_back(middle_of(bucket), count);
  std::ranges::sort(counts);
  for (const auto& [middle, count] : counts) {
    if (index < count) return std::clamp(middle, min_, max_);
    index -= count;
  }
  return max_;
}

// Interpolates between neighbours, as numpy does.
double Accumulator::quantile(double share) {
  const double position = share * static_cast<double>(count_ - 1);
  const auto below = static_cast<std::uint64_t>(position);
  const double low = nth_smallest(below);
  return std::lerp(low, nth_smallest(std::min(below + 1, count_ - 1)),
                   position - std::floor(position));
}

std::optional<Stats> Accumulator::stats(std::optional<double> rank_seconds) {
  if (count_ == 0) return std::nullopt;
  Stats result{.count = count_,
               .mean = static_cast<double>(total_ / static_cast<long double>(count_)),
               .median = quantile(0.5),
               .std_dev = count_ > 1 ? std::sqrt(squares_ / static_cast<double>(count_ - 1)) : 0,
               .min = min_,
               .max = max_,
               .total = static_cast<double>(total_),
               .p95 = quantile(0.95)};
  if (rank_seconds && *rank_seconds > 0) result.percentage = 100 * result.total / *rank_seconds;
  return result;
}

double median_of(std::vector<double> values) {
  const auto upper = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, upper);
  if (values.size() % 2 == 1) return *upper;
  return std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

double quantile_of(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

double lower_median_of(std::vector<double> values) {
  const auto place = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, place);
  return *place;
}

double scatter_of(std::vector<double> values) {
  const double median = median_of(values);
  for (double& value : values) value = std::abs(value - median);
  return 1.4826 * median_of(std::move(values));
}

std::optional<Across> across(std::span<const RankValue> values) {
  Accumulator accumulator;
  for (const RankValue& each : values) accumulator.add(each.value);
  const std::optional<Stats> stats = accumulator.stats();
  if (!stats) return std::nullopt;
  return Across{*stats, std::ranges::min_element(values, {}, &RankValue::value)->rank,
                std::ranges::max_element(values, {}, &RankValue::value)->rank};
}

}  // namespace trainprof::analysis
