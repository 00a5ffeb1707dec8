#include "report/metrics.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/gpu/detail.hpp"
#include "model/fields.hpp"
#include "report/gpu_json.hpp"
#include "report/rank_json.hpp"
#include "report/topology_output.hpp"

namespace trainprof::report {
namespace {

using namespace analysis;
using model::Gauge;

template <typename T>
Scalar to_scalar(const T& value) {
  if constexpr (model::Optional<T>) {
    return value ? to_scalar(*value) : Scalar();
  } else if constexpr (std::signed_integral<T>) {
    return std::int64_t{value};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return std::string(value);
  }
}

// Reads a data member, or calls a member function.
template <auto Member>
constexpr auto member = [](const auto& whole) { return to_scalar(std::invoke(Member, whole)); };

constexpr auto statistics = std::to_array<Statistic>({{"count", member<&Stats::count>},
                                                      {"mean", member<&Stats::mean>},
                                                      {"median", member<&Stats::median>},
                                                      {"std_dev", member<&Stats::std_dev>},
                                                      {"min", member<&Stats::min>},
                                                      {"max", member<&Stats::max>},
                                                      {"total", member<&Stats::total>},
                                                      {"percentage", member<&Stats::percentage>},
                                                      {"p95", member<&Stats::p95>}});

Scalar idle_other_ns(const GpuTimes& times) {
  const std::optional<std::int64_t> host_ns = times.known_host_wait_ns();
  return host_ns ? Scalar(times.idle_ns - *host_ns) : Scalar();
}

constexpr auto gpu_times =
    std::to_array<GpuMetric>({{"events", member<&GpuTimes::events>, Unit::count},
                              {"span_ns", member<&GpuTimes::span_ns>},
                              {"busy_ns", member<&GpuTimes::busy_ns>},
                              {"idle_ns", member<&GpuTimes::idle_ns>},
                              {"compute_ns", member<&GpuTimes::compute_ns>},
                              {"comm_ns", member<&GpuTimes::comm_ns>},
                              {"memory_ns", member<&GpuTimes::memory_ns>},
                              {"exposed_comm_ns", member<&GpuTimes::exposed_comm_ns>}});

constexpr auto gpu_splits = std::to_array<GpuMetric>(
    {{"overlap", member<&GpuTimes::overlap>, Unit::share},
     {"exposed_memory_ns", member<&GpuTimes::exposed_memory_ns>, Unit::nanoseconds, false},
     {"idle_host_ns", member<&GpuTimes::known_host_wait_ns>},
     {"idle_other_ns", idle_other_ns, Unit::nanoseconds, false}});

const Display in_csv{.in_csv = true};
const Display on_page{.on_page = true};

template <auto Member>
void write_list(JsonWriter& json, const RankResult& rank) {
  json.values(rank.*Member);
}

// A rank of which the run has only the steps has no names.
bool has_names(const RankResult& rank) { return !rank.is_summary_only; }
bool has_gpu_times(const RankResult& rank) { return rank.gpu.times.has_value(); }

Metric steps_metric() {
  return {.key = "steps",
          .stats = &RankResult::steps,
          .unit = Unit::seconds,
          .is_compared = true,
          .displays = {
              {.statistic = "count", .in_csv = true, .on_page = true, .heading = "steps"},
              {.statistic = "mean", .in_csv = true, .on_page = true},
              {.statistic = "median",
               .in_csv = true,
               .label = "Step time, median",
               .heading = "step",
               .prometheus = {"rank_step_seconds", "The median time of the rank's latest steps."}},
              {.statistic = "p95", .in_csv = true, .on_page = true},
              {.statistic = "max", .label = "Step time, longest"}}};
}

Metric phases_metric() {
  Metric all{.key = "phases", .is_compared = true};
  for (const model::PhaseInfo& phase : model::phases) {
    Display mean{.statistic = "mean", .in_csv = true, .on_page = true};
    Display median{.statistic = "median",
                   .on_page = true,
                   .prometheus = {"rank_phase_seconds",
                                  "The median time of a phase in the rank's latest steps."}};
    Display& shown = model::is_occasional(phase.value) ? mean : median;
    shown.heading = phase.short_label;
    shown.label = fmt::format("{}, {}", phase.label, shown.statistic);
    shown.label[0] = static_cast<char>(std::toupper(shown.label[0]));
    all.members.push_back(
        {.key = phase.name,
         .stats = [&phase](const RankResult& rank) { return rank.phases[phase.value]; },
         .unit = Unit::seconds,
         .is_compared = true,
         .displays = {mean, median},
         .phase = phase.value});
  }
  return all;
}

Metric named_metric(std::string_view key, NamedStats RankResult::*named) {
  return {.key = key, .named = named, .is_compared = true, .is_known = has_names};
}

// Without a label, the page does not show it. Memory and heat matter at their peak.
Metric gauge_metric(std::string_view key, Gauge gauge, Unit unit = Unit::count,
                    std::string_view label = "") {
  Metric metric{.key = key,
                .stats = [gauge](const RankResult& rank) { return rank.readings[gauge]; },
                .unit = unit,
                .is_compared = true,
                .gauge = gauge,
                .gauge_label = label};
  const bool is_peak = unit == Unit::mebibytes || unit == Unit::celsius;
  if (!label.empty()) {
    metric.displays = {{.statistic = is_peak ? "max" : "mean",
                        .label = fmt::format("{}, {}", label, is_peak ? "peak" : "mean"),
                        .is_low_bad = unit == Unit::megahertz || gauge == Gauge::utilization}};
  }
  return metric;
}

Metric memory_metric(std::string_view key, Gauge allocated, std::string_view allocated_label,
                     Gauge reserved, std::string_view reserved_label) {
  return {.key = key,
          .members = {gauge_metric("allocated", allocated, Unit::mebibytes, allocated_label),
                      gauge_metric("reserved", reserved, Unit::mebibytes, reserved_label)},
          .is_compared = true,
          .is_known = [allocated](const RankResult& rank) {
            return rank.readings[allocated].has_value();
          }};
}

RankGetter<Scalar> fact(std::string_view key) {
  return [key](const RankResult& rank) { return to_scalar(model::find_fact(rank.facts, key)); };
}

Metric health_metric() {
  return {
      .key = "gpu_health",
      .members = {{.key = "name", .scalar = fact(model::gpu_name_fact)},
                  {.key = "uuid", .scalar = fact(model::gpu_uuid_fact)},
                  gauge_metric("temperature", Gauge::temperature, Unit::celsius, "Temperature"),
                  gauge_metric("power", Gauge::power, Unit::watts, "Power"),
                  gauge_metric("sm_clock", Gauge::sm_clock, Unit::megahertz, "SM clock"),
                  gauge_metric("memory_clock", Gauge::memory_clock, Unit::megahertz,
                               "Memory clock"),
                  gauge_metric("utilization", Gauge::utilization, Unit::share, "Utilization"),
                  gauge_metric("memory_used", Gauge::memory_used, Unit::mebibytes,
                               "Memory used by all processes"),
                  gauge_metric("memory_temperature", Gauge::memory_temperature, Unit::celsius,
                               "Memory temperature"),
                  gauge_metric("power_throttled", Gauge::power_throttled, Unit::share,
                               "Time throttled by power"),
                  gauge_metric("thermal_throttled", Gauge::thermal_throttled, Unit::share,
                               "Time throttled by heat"),
                  gauge_metric("pcie_generation", Gauge::pcie_generation),
                  gauge_metric("pcie_width", Gauge::pcie_width),
                  gauge_metric("nvlinks", Gauge::nvlinks),
                  {.key = "throttle_reasons",
                   .shares = [](const RankResult& rank) { return rank.readings.throttle_shares; },
                   .is_compared = true}},
      .is_compared = true,
      .is_known = [](const RankResult& rank) { return rank.readings.has_nvml_samples(); }};
}

Metric host_metric() {
  Metric all{.key = "host", .is_compared = true, .is_known = [](const RankResult& rank) {
               return rank.host.has_value();
             }};
  for (const HostFigure& figure : host_figures) {
    const auto get = [&figure](const RankResult& rank) {
      const std::optional<double> value = rank.host->figures.*figure.value;
      return value && figure.is_whole && std::abs(*value) < 0x1p63
                 ? Scalar(static_cast<std::int64_t>(*value))
                 : to_scalar(value);
    };
    all.members.push_back({.key = figure.key,
                           .scalar = get,
                           .unit = figure.key.ends_with("_seconds") ? Unit::seconds : Unit::count,
                           .is_compared = true});
  }
  return all;
}

Metric coordinates_metric() {
  Metric all{.key = "coordinates",
             .is_known = [](const RankResult& rank) { return rank.coordinates.has_value(); },
             .is_one_line = true};
  for (const auto& axis : coordinate_keys) {
    all.members.push_back(
        {.key = axis.first,
         .scalar =
             [&axis](const RankResult& rank) { return to_scalar(*rank.coordinates.*axis.second); },
         .displays = {on_page}});
  }
  return all;
}

Metric gpu_metric(std::string_view key, std::span<const GpuMetric> times, bool is_compared) {
  Metric all{.key = key, .is_compared = is_compared, .is_known = has_gpu_times};
  for (const GpuMetric& each : times) {
    all.members.push_back(
        {.key = each.key,
         .scalar = [&each](const RankResult& rank) { return each.get(*rank.gpu.times); },
         .unit = each.unit,
         .is_compared = is_compared,
         .displays = {{.in_csv = each.in_csv, .on_page = true}}});
  }
  return all;
}

template <auto Member>
Scalar of_detail(const RankResult& rank) {
  return to_scalar(*rank.gpu.detail.*Member);
}

template <auto Member>
Scalar of_lateness(const RankResult& rank) {
  return to_scalar(rank.gpu.detail->lateness.*Member);
}

template <auto Member>
Scalar of_longest_kernel(const RankResult& rank) {
  return rank.gpu.kernels.empty() ? Scalar() : to_scalar(rank.gpu.kernels.front().*Member);
}

Metric gpu_detail_metric() {
  const Metric matched{
      .key = "matched_collectives",
      .members = {{.key = "count", .scalar = of_lateness<&Lateness::matched>},
                  {.key = "transfer_ns", .scalar = of_lateness<&Lateness::transfer_ns>},
                  {.key = "wait_ns", .scalar = of_lateness<&Lateness::wait_ns>},
                  {.key = "times_last", .scalar = of_lateness<&Lateness::times_last>},
                  {.key = "caused_wait_ns",
                   .scalar = of_lateness<&Lateness::caused_wait_ns>,
                   .unit = Unit::nanoseconds,
                   .displays = {{.label = "Waiting caused in collectives"}}}},
      // A telemetry file gives times without detail.
      .is_known =
          [](const RankResult& rank) {
            return rank.gpu.detail && rank.gpu.detail->lateness.matched > 0;
          },
      .is_one_line = true};
  Metric all = gpu_metric("gpu_detail", gpu_splits, false);
  all.members.insert(
      all.members.end(),
      {{.key = "events_without_launch", .scalar = of_detail<&GpuDetail::events_without_launch>},
       {.key = "launch_delay",
        .stats = [](const RankResult& rank) { return rank.gpu.detail->launch_delay; }},
       matched,
       {.key = "ranges", .write = write_gpu_ranges},
       {.key = "events_outside_steps", .scalar = of_detail<&GpuDetail::events_outside_steps>},
       {.key = "step_count", .scalar = of_detail<&GpuDetail::step_count>},
       {.key = "steps", .write = write_steps_on_gpu}});
  return all;
}

Metric display_only(Metric metric) {
  metric.is_in_json = metric.is_compared = false;
  return metric;
}

// To add a key, add a row here, and one to docs/formats.md.
std::vector<Metric> make_rank_metrics() {
  using Rank = RankResult;
  return {
      {.key = "rank", .scalar = member<&Rank::rank>, .displays = {in_csv}},
      {.key = "hostname",
       .scalar = member<&Rank::hostname>,
       .displays = {{.in_csv = true, .on_page = true}}},
      {.key = "pid", .scalar = member<&Rank::pid>},
      {.key = "state",
       .scalar = [](const Rank& rank) { return to_scalar(name_of(rank.state)); },
       .displays = {in_csv}},
      {.key = "exit_code", .scalar = [](const Rank& rank) { return to_scalar(rank.exit.code); }},
      {.key = "signal", .scalar = [](const Rank& rank) { return to_scalar(rank.exit.signal); }},
      {.key = "total_time",
       .scalar = member<&Rank::total_time>,
       .unit = Unit::seconds,
       .is_compared = true,
       .displays = {in_csv}},
      {.key = "dropped",
       .scalar = member<&Rank::dropped>,
       .is_compared = true,
       .displays = {{.in_csv = true, .label = "Events dropped"}}},
      steps_metric(),
      phases_metric(),
      {.key = "tokens_per_second",
       .scalar = member<&Rank::tokens_per_second>,
       .unit = Unit::per_second,
       .displays = {{.in_csv = true, .label = "Tokens a second", .is_low_bad = true}}},
      named_metric("ranges", &Rank::ranges),
      named_metric("timers", &Rank::timers),
      named_metric("cuda_timers", &Rank::cuda_timers),
      named_metric("counters", &Rank::counters),
      {.key = "domains", .write = write_domains, .is_known = has_names},
      {.key = "marks", .write = write_marks, .is_known = has_names},
      {.key = "thread_names", .write = write_list<&Rank::thread_names>, .is_known = has_names},
      {.key = "open_ranges", .write = write_list<&Rank::open_ranges>},
      {.key = "gpu_memory", .write = write_logged_memory},
      {.key = "gpu_temperature",
       .stats = [](const Rank& rank) { return rank.readings.temperature(); },
       .is_compared = true,
       .is_basic = true},
      display_only(gauge_metric("gpu_temperature", Gauge::logged_temperature, Unit::celsius,
                                "Temperature, logged")),
      memory_metric("logged_memory", Gauge::logged_allocated, "Memory allocated, logged",
                    Gauge::logged_reserved, "Memory reserved, logged"),
      memory_metric("step_memory", Gauge::step_allocated, "Memory allocated", Gauge::step_reserved,
                    "Memory reserved"),
      health_metric(),
      // The name is known without NVML's samples too.
      display_only(
          {.key = "gpu_health.name", .scalar = fact(model::gpu_name_fact), .displays = {on_page}}),
      {.key = "steps_timed_on_gpu", .scalar = member<&Rank::steps_timed_on_gpu>},
      {.key = "unknown_waiting", .scalar = member<&Rank::unknown_waiting>, .displays = {on_page}},
      host_metric(),
      coordinates_metric(),
      gpu_metric("gpu", gpu_times, true),
      gpu_detail_metric(),
      {.key = "kernels", .write = write_kernels},
      display_only({.key = "kernels.0.name",
                    .scalar = of_longest_kernel<&KernelTotal::name>,
                    .displays = {in_csv}}),
      display_only({.key = "kernels.0.total_ns",
                    .scalar = of_longest_kernel<&KernelTotal::total_ns>,
                    .displays = {in_csv}}),
      {.key = "collectives", .write = write_collectives}};
}

constexpr auto job_table = std::to_array<JobMetric>({
    {.key = "step_seconds",
     .derived = step_seconds,
     .is_rate = false,
     .prometheus = {"step_seconds", "The median time of the latest steps."}},
    {.key = "steps_per_second",
     .derived = steps_per_second,
     .prometheus = {"steps_per_second", "Steps a second; 0 while stalled."}},
    {.key = "tokens_per_second",
     .throughput = &Mfu::tokens_per_second,
     .prometheus = {"tokens_per_second", "Tokens a second; 0 while stalled."}},
    {.key = "flops_per_second",
     .throughput = &Mfu::flops_per_second,
     .prometheus = {"flops_per_second", "Model FLOPs a second, of all devices."}},
    {.key = "mfu",
     .throughput = &Mfu::mfu,
     .prometheus = {"mfu_ratio", "Model FLOPs utilisation."}},
    {.key = "hfu",
     .throughput = &Mfu::hfu,
     .prometheus = {"hfu_ratio", "Hardware FLOPs utilisation."}},
});

// `parents` are the objects that hold `metrics`, outermost first.
void add_columns(const std::vector<Metric>& metrics, const std::string& prefix,
                 const std::vector<const Metric*>& parents, std::vector<Column>& columns) {
  for (const Metric& metric : metrics) {
    const std::string path = prefix + std::string(metric.key);
    std::vector<const Metric*> chain = parents;
    chain.push_back(&metric);
    add_columns(metric.members, path + '.', chain, columns);
    for (const Display& display : metric.displays) {
      const auto* statistic = std::ranges::find(statistics, display.statistic, &Statistic::name);
      const auto get = [&metric, chain, statistic](const RankResult& rank) -> Scalar {
        for (const Metric* each : chain) {
          if (each->is_known && !each->is_known(rank)) return {};
        }
        if (metric.scalar) return metric.scalar(rank);
        const std::optional<Stats> stats = metric.stats(rank);
        return stats ? statistic->get(*stats) : Scalar();
      };
      columns.push_back({metric.scalar ? path : fmt::format("{}.{}", path, display.statistic),
                         display.statistic == "count" ? Unit::count : metric.unit, &metric,
                         &display, get});
    }
  }
}

}  // namespace

std::optional<double> number_in(const Scalar& scalar) {
  if (const auto* whole = std::get_if<std::int64_t>(&scalar)) return static_cast<double>(*whole);
  if (const auto* count = std::get_if<std::uint64_t>(&scalar)) return static_cast<double>(*count);
  const auto* number = std::get_if<double>(&scalar);
  return number != nullptr && std::isfinite(*number) ? std::optional(*number) : std::nullopt;
}

std::span<const Statistic> all_statistics() { return statistics; }
std::span<const Statistic> basic_statistics() { return std::span(statistics).first(6); }
std::span<const GpuMetric> gpu_time_metrics() { return gpu_times; }
std::span<const GpuMetric> gpu_split_metrics() { return gpu_splits; }
std::span<const JobMetric> job_metrics() { return job_table; }

const std::vector<Metric>& rank_metrics() {
  // Never destroyed: a thread that is late with a report may still read it while the program exits.
  static const auto& metrics = *new std::vector<Metric>(make_rank_metrics());
  return metrics;
}

const std::vector<Column>& rank_columns() {
  static const auto& columns = *[] {
    auto* all = new std::vector<Column>;
    add_columns(rank_metrics(), "", {}, *all);
    return all;
  }();
  return columns;
}

std::optional<double> step_seconds(const AttemptResult& attempt) {
  std::vector<double> medians;
  for (const RankResult& rank : attempt.ranks) {
    if (rank.steps) medians.push_back(rank.steps->median);
  }
  return medians.empty() ? std::nullopt : std::optional(median_of(std::move(medians)));
}

std::optional<double> steps_per_second(const AttemptResult& attempt) {
  const double seconds = attempt.throughput.figures.inputs.step_seconds.value.value_or(0);
  return seconds > 0 ? std::optional(1 / seconds) : std::nullopt;
}

}  // namespace trainprof::report
