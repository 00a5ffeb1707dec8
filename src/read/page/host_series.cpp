#include "page/host_series.hpp"

#include "page/time_series.hpp"

namespace trainprof::page {
namespace {

struct HostChart {
  std::string_view label;
  std::string_view unit;
  std::optional<double> analysis::HostPoint::*value;
};

constexpr auto host_charts = std::to_array<HostChart>({
    {"Memory", "bytes", &analysis::HostPoint::memory_bytes},
    {"Cores in use", "cores", &analysis::HostPoint::cores},
    {"Threads waiting for a core", "cores", &analysis::HostPoint::queued_cores},
});

std::span<const analysis::HostPoint> history_of(const analysis::RankResult& rank) {
  return rank.host ? rank.host->history : std::span<const analysis::HostPoint>();
}

std::uint64_t milliseconds_at(const analysis::HostPoint& point) {
  return static_cast<std::uint64_t>(std::clamp<double>(1000 * point.seconds, 0, Bins::max_span));
}

// Ranks are read at different times, so a point counts in every bin since the point before it.
Series host_series(const analysis::AttemptResult& attempt, const HostChart& chart,
                   const Bins& bins) {
  Series series(bins);
  for (const analysis::RankResult& rank : attempt.ranks) {
    std::uint64_t next_bin_ms = UINT64_MAX;
    for (const analysis::HostPoint& point : history_of(rank)) {
      const std::uint64_t point_ms = milliseconds_at(point);
      if (const std::optional<double> value = point.*chart.value) {
        for (std::uint64_t ms = next_bin_ms; ms < point_ms - bins.offset(point_ms);
             ms += bins.width)
          series.add(ms, rank.rank, *value);
        series.add(point_ms, rank.rank, *value);
      }
      next_bin_ms = point_ms - bins.offset(point_ms) + bins.width;
    }
  }
  return series;
}

}  // namespace

void write_host_series(JsonWriter& json, const analysis::AttemptResult& attempt) {
  std::uint64_t last_ms = 0;
  for (const analysis::RankResult& rank : attempt.ranks) {
    if (const auto history = history_of(rank); !history.empty())
      last_ms = std::max(last_ms, milliseconds_at(history.back()));
  }
  const Bins bins(0, last_ms, TimeSeries::max_time_points);
  json.array(
      host_charts,
      [&](const HostChart& chart) {
        const Series series = host_series(attempt, chart, bins);
        if (series.is_empty()) return;
        json.record([&] {
          json.key("label").value(chart.label);
          json.key("unit").value(chart.unit);
          series.write(json);
        });
      },
      compact);
}

}  // namespace trainprof::page
