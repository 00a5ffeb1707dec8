#include "analysis/diagnosis/growth.hpp"

#include <fmt/format.h>

#include <numeric>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t warmup_parts = 5;  // the first of so many is left out
constexpr std::size_t stretches = 6;
constexpr double min_share_of_even_rise = 0.25;
constexpr double max_share_in_one_rise = 0.5;

std::string format_time(double seconds) {
  if (seconds < 120) return base::format_seconds(seconds);
  return seconds < 7200 ? fmt::format("{:.0f} minutes", seconds / 60)
                        : fmt::format("{:.0f} hours", seconds / 3600);
}

// How far samples lie from the middle of their neighbours, which no steady rise changes.
double short_term_scatter(std::span<const MemorySample> samples) {
  std::vector<double> offsets;
  for (std::size_t index = 2; index < samples.size(); ++index) {
    offsets.push_back(samples[index - 1].bytes -
                      std::midpoint(samples[index - 2].bytes, samples[index].bytes));
  }
  return scatter_of(std::move(offsets));
}

}  // namespace

std::string bytes_in_words(double bytes) {
  return base::format_bytes(static_cast<std::uint64_t>(std::min(std::ceil(bytes), 0x1p63)));
}

std::optional<double> Growth::per_step() const {
  if (!first.step || last.step <= first.step) return std::nullopt;
  return bytes() / static_cast<double>(*last.step - *first.step);
}

std::optional<double> Growth::per_second() const {
  const double seconds = base::to_seconds(last.time_ns) - base::to_seconds(first.time_ns);
  return seconds > 0 ? std::optional(bytes() / seconds) : std::nullopt;
}

std::string Growth::describe() const {
  const double per_reading = bytes() / static_cast<double>(last.index - first.index);
  return fmt::format("{} more each {}, {} at the last reading",
                     bytes_in_words(per_step().value_or(per_reading)),
                     per_step() ? "step" : "reading", bytes_in_words(latest.bytes));
}

std::optional<Growth> growth_in(std::span<const MemorySample> all, const GrowthTest& test) {
  if (all.size() < test.min_samples) return std::nullopt;
  const std::span<const MemorySample> warmup = all.first(all.size() / warmup_parts);
  const std::span<const MemorySample> steady = all.subspan(warmup.size());
  std::array<MemorySample, stretches> floors;
  for (std::size_t index = 0; index < stretches; ++index) {
    const std::size_t begin = steady.size() * index / stretches;
    const std::size_t end = steady.size() * (index + 1) / stretches;
    floors[index] = std::ranges::min(steady.subspan(begin, end - begin), {}, &MemorySample::bytes);
  }
  Growth growth{floors.front(), floors.back(), all.back()};
  if (growth.bytes() < std::max({test.min_bytes, test.min_share_of_held * growth.last.bytes,
                                 test.min_over_scatter * short_term_scatter(steady)}))
    return std::nullopt;

  const double even_rise = growth.bytes() / (stretches - 1);
  const double least_rise = min_share_of_even_rise * even_rise;
  std::size_t rises = 0;
  for (std::size_t index = 1; index < stretches; ++index) {
    const double rise = floors[index].bytes - floors[index - 1].bytes;
    if (rise < -least_rise || rise > max_share_in_one_rise * growth.bytes()) return std::nullopt;
    rises += rise >= least_rise ? 1 : 0;
  }
  // The growth must last to the end, and exceed any level from which memory fell before.
  const auto fullest = [](std::span<const MemorySample> samples) {
    return std::ranges::max(samples, {}, &MemorySample::bytes).bytes;
  };
  if (rises < stretches - 2 || all.back().bytes < growth.last.bytes + least_rise ||
      growth.last.bytes - floors[stretches - 3].bytes < 2 * test.min_late_pace * even_rise ||
      fullest(steady.last(steady.size() / stretches)) < fullest(warmup.last(warmup.size() / 2)))
    return std::nullopt;
  for (const MemorySample& sample : all) {
    if (growth.per_step() && sample.step) growth.steps = {*growth.first.step, *sample.step};
  }
  return growth;
}

TimeLeft::TimeLeft(const Growth& growth, std::optional<double> bytes) {
  const auto left_at = [&](std::optional<double> rate) {
    return bytes && rate ? std::optional(std::ceil(*bytes / *rate)) : std::nullopt;
  };
  steps = left_at(growth.per_step());
  seconds = left_at(growth.per_second());
}

std::string TimeLeft::describe() const {
  return fmt::format(
      "within {}{}", format_time(seconds.value_or(0)),
      steps ? fmt::format(" ({})", base::counted(std::llround(*steps), "step")) : "");
}

}  // namespace trainprof::analysis
