#include "analysis/host/host_summary.hpp"

#include <algorithm>
#include <cmath>

#include "base/clock.hpp"

namespace trainprof::analysis {
namespace {

using model::HostGauge;

constexpr std::size_t max_host_points = 192;
constexpr double bytes_per_kib = 1024;
constexpr double thousandths = 1000;

// NaN if it is unknown.
double gauge_in(const model::HostReading& reading, HostGauge gauge, double unit = 1) {
  return reading[gauge] ? static_cast<double>(*reading[gauge]) * unit : NAN;
}

std::optional<double> unless_nan(double value) {
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

std::optional<MemoryRoom> room_in(const model::HostReading& reading) {
  const double on_host = gauge_in(reading, HostGauge::host_available_kib, bytes_per_kib);
  const double in_cgroup = gauge_in(reading, HostGauge::memory_limit_kib, bytes_per_kib) -
                           gauge_in(reading, HostGauge::memory_used_kib, bytes_per_kib);
  if (!std::isnan(in_cgroup) && !(on_host < in_cgroup))
    return MemoryRoom{std::max(0.0, in_cgroup), reading[HostGauge::memory_cgroup_id].value_or(0)};
  return std::isnan(on_host) ? std::nullopt : std::optional(MemoryRoom{on_host});
}

HostLoad load_between(const HostLoad& earlier, HostLoad later) {
  later.add(earlier, -1);
  // Totals start again where a rank is moved to another cgroup.
  for (double& part : later.parts) part = part < 0 ? 0 : part;
  return later;
}

template <typename Pick, typename Item>
std::vector<Item> at_most_points(const std::vector<Item>& items) {
  Thinned<Item, max_host_points, Pick> fewer;
  for (const Item& item : items) fewer.add(item);
  return std::move(fewer.items);
}

}  // namespace

HostSummary::Point HostSummary::Join::operator()(const Point& earlier, Point later) const {
  later.resident_bytes = std::max(earlier.resident_bytes, later.resident_bytes);
  for (std::size_t holder = 0; holder < memory_holder_count; ++holder) {
    std::optional<MemorySample>& least = later.least[holder];
    if (const auto& before = earlier.least[holder])
      least = PickLeastMemory()(*before, least.value_or(*before));
  }
  return later;
}

void HostSummary::add(std::span<const model::HostReading> readings) {
  for (const model::HostReading& reading : readings) {
    if (points_.count == 0 || reading.time_ns > latest_.time_ns) add(reading);
  }
}

void HostSummary::add(const model::HostReading& reading) {
  const Point point = point_of(reading);
  points_.add(point);
  peak_bytes_ = std::max(peak_bytes_, point.resident_bytes);
  latest_ = reading;
  for (std::size_t gauge = 0; gauge < model::host_gauge_count; ++gauge) {
    if (!first_.values[gauge]) first_.values[gauge] = reading.values[gauge];
    highest_.values[gauge] = std::max(highest_.values[gauge], reading.values[gauge]);
  }
}

HostSummary::Point HostSummary::point_of(const model::HostReading& reading) const {
  const auto seconds = [&](HostGauge gauge) { return gauge_in(reading, gauge) / thousandths; };
  const auto bytes = [&](HostGauge gauge) { return gauge_in(reading, gauge, bytes_per_kib); };
  Point point{.time_ns = reading.time_ns,
              .cpus = reading[HostGauge::cpus],
              .cpu_set_id = reading[HostGauge::cpu_set_id],
              .room = room_in(reading)};
  HostLoad& totals = point.totals;
  if (points_.count > 0) totals = points_.items.back().totals;
  const double gap = points_.count > 0 ? base::to_seconds(reading.time_ns - latest_.time_ns) : 0;
  totals[HostLoad::elapsed] += gap;
  totals[HostLoad::cpu] = seconds(HostGauge::cpu_ms);
  totals[HostLoad::system] = seconds(HostGauge::system_ms);
  totals[HostLoad::queue] = seconds(HostGauge::queue_ms);
  totals[HostLoad::trainer_cpu] = seconds(HostGauge::trainer_cpu_ms);
  totals[HostLoad::trainer_queue] = seconds(HostGauge::trainer_queue_ms);
  totals[HostLoad::worker_queue] = seconds(HostGauge::worker_queue_ms);
  // Children that came and went between two readings are taken for workers, if the rank has any.
  const bool has_workers = highest_[HostGauge::workers] > 0 || reading[HostGauge::workers] > 0;
  const double of_children = seconds(HostGauge::children_cpu_ms);
  totals[HostLoad::helper_cpu] = has_workers ? seconds(HostGauge::helper_cpu_ms) : of_children;
  totals[HostLoad::worker_cpu] = of_children - totals[HostLoad::helper_cpu];
  totals[HostLoad::idle] = seconds(HostGauge::cpus_idle_ms);
  totals[HostLoad::idle_elsewhere] = seconds(HostGauge::other_cpus_idle_ms);
  totals[HostLoad::throttled] = seconds(HostGauge::throttled_ms);
  totals[HostLoad::faults] = gauge_in(reading, HostGauge::minor_faults);
  totals[HostLoad::compute_threads] +=
      gap * static_cast<double>(reading[HostGauge::compute_threads].value_or(0));
  totals[HostLoad::workers] += gap * static_cast<double>(reading[HostGauge::workers].value_or(0));

  constexpr std::array holders{HostGauge::memory_kib, HostGauge::worker_memory_kib,
                               HostGauge::helper_memory_kib};
  // Workers that end give their memory back, which does not show that they had no leak.
  const bool are_workers_ending =
      reading[HostGauge::workers] == 0 || reading[HostGauge::workers] < latest_[HostGauge::workers];
  for (std::size_t holder = 0; holder < holders.size(); ++holder) {
    const double held = bytes(holders[holder]);
    if (std::isnan(held)) continue;
    point.resident_bytes = point.resident_bytes.value_or(0) + held;
    if (holders[holder] != HostGauge::worker_memory_kib || !are_workers_ending)
      point.least[holder] = MemorySample{reading.time_ns, points_.count, held};
  }
  if (point.resident_bytes)
    *point.resident_bytes += unless_nan(bytes(HostGauge::mapped_kib)).value_or(0);
  return point;
}

void HostSummary::add_steps(HostUsage& usage) const {
  std::vector<Point> points;
  std::ranges::copy_if(points_.items, std::back_inserter(points), [&](const Point& point) {
    return step_ends_.steps_ended_at(point.time_ns).has_value();
  });
  if (points.empty()) return;
  const Point first = points.front();
  const Point* before = &first;
  points = at_most_points<Join>(points);
  for (const Point& point : points) {
    const HostInterval interval{*step_ends_.steps_ended_at(before->time_ns),
                                *step_ends_.steps_ended_at(point.time_ns),
                                load_between(before->totals, point.totals)};
    if (interval.steps_after > interval.steps_before) usage.intervals.push_back(interval);
    before = &point;
    for (std::size_t holder = 0; holder < memory_holder_count; ++holder) {
      const std::optional<MemorySample>& least = point.least[holder];
      const auto ended = least ? step_ends_.steps_ended_at(least->time_ns) : std::nullopt;
      if (ended) usage.memory[holder].emplace_back(*least).step = std::llround(*ended);
    }
  }
  // Most ranks have no children that hold any.
  for (std::vector<MemorySample>& samples : usage.memory) {
    if (std::ranges::all_of(samples, std::logical_not(), &MemorySample::bytes))
      samples = std::vector<MemorySample>();
  }
  usage.room = points.back().room;
  usage.cpu_set_id = points.back().cpu_set_id;
  if (points.back().cpus) usage.figures.cpus = static_cast<double>(*points.back().cpus);
}

std::optional<HostUsage> HostSummary::finish(const model::Process& process) const {
  if (points_.count == 0) return std::nullopt;
  const auto most = [&](HostGauge gauge, double unit = 1) {
    return unless_nan(gauge_in(highest_, gauge, unit));
  };
  const auto last = [&](HostGauge gauge, double unit = 1) {
    return unless_nan(gauge_in(latest_, gauge, unit));
  };
  const auto seconds = [](double ms) { return unless_nan(ms / thousandths); };
  const auto total = [&](HostGauge gauge) { return gauge_in(highest_, gauge); };
  // For the counts of a cgroup, which may be older than the rank.
  const auto gained = [&](HostGauge gauge) { return total(gauge) - gauge_in(first_, gauge); };
  const auto with_children = [&](HostGauge own, HostGauge of_children) {
    return seconds(total(own) + most(of_children).value_or(0));
  };
  const std::optional<MemoryRoom> room = room_in(latest_);
  HostUsage usage{
      .figures = {
          .cpu_seconds = with_children(HostGauge::cpu_ms, HostGauge::children_cpu_ms),
          .run_queue_seconds = seconds(total(HostGauge::trainer_queue_ms)),
          .peak_memory_bytes =
              std::max(peak_bytes_, most(HostGauge::peak_resident_kib, bytes_per_kib)),
          .threads = most(HostGauge::threads),
          .cpus = last(HostGauge::cpus),
          .children_cpu_seconds = seconds(total(HostGauge::children_cpu_ms)),
          .all_run_queue_seconds = with_children(HostGauge::queue_ms, HostGauge::worker_queue_ms),
          .peak_worker_memory_bytes = most(HostGauge::worker_memory_kib, bytes_per_kib),
          .workers = most(HostGauge::workers),
          .minor_faults = most(HostGauge::minor_faults),
          .major_faults = most(HostGauge::major_faults),
          .read_bytes = most(HostGauge::read_kib, bytes_per_kib),
          .written_bytes = most(HostGauge::written_kib, bytes_per_kib),
          .stolen_seconds = seconds(total(HostGauge::cpus_stolen_ms)),
          .cpu_quota = unless_nan(gauge_in(latest_, HostGauge::quota_millicores) / thousandths),
          .throttled_seconds = seconds(gained(HostGauge::throttled_ms)),
          .memory_limit_bytes = last(HostGauge::memory_limit_kib, bytes_per_kib),
          .memory_left_bytes = room ? std::optional(room->bytes) : std::nullopt,
          .oom_kills = unless_nan(gained(HostGauge::oom_kills))}};

  const HostLoad* before = nullptr;
  const std::vector<Point> points = at_most_points<Join>(points_.items);
  for (const Point& point : points) {
    HostPoint& shown = usage.history.emplace_back(HostPoint{
        std::max(0.0, base::to_seconds(point.time_ns - process.start_ns)), point.resident_bytes});
    if (before != nullptr) {
      const HostLoad load = load_between(*before, point.totals);
      shown.cores =
          unless_nan(load.rate(HostLoad::cpu) +
                     unless_nan(load.rate(HostLoad::worker_cpu) + load.rate(HostLoad::helper_cpu))
                         .value_or(0));
      shown.queued_cores = unless_nan(load.rate(HostLoad::queue) +
                                      unless_nan(load.rate(HostLoad::worker_queue)).value_or(0));
    }
    before = &point.totals;
  }
  add_steps(usage);
  return usage;
}

}  // namespace trainprof::analysis
