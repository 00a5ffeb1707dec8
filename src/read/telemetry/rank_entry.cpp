#include "telemetry/rank_entry.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json_limits.hpp"
#include "base/text.hpp"
#include "model/gpu_kernel_names.hpp"
#include "report/metrics.hpp"
#include "telemetry/find_files.hpp"

namespace trainprof::telemetry {
namespace {

using analysis::NamedStats;
using analysis::RankResult;
using analysis::Stats;
using model::Gauge;

// A value in a JSON document that knows its path, so that an error can name it. An absent value
// reads as null. It must not outlive its parent.
class Field {
 public:
  explicit Field(const nlohmann::json& document) : value_(&document) {}

  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }
  bool is_list() const { return *this && value_->is_array(); }

  Field operator[](std::string_view key) const {
    if (!*this) return {nullptr, this, key};
    require(value_->is_object(), "an object");
    const auto found = value_->find(std::string(key));
    return {found == value_->end() ? nullptr : &*found, this, key};
  }

  void each_member(const auto& visit) const {
    if (!*this) return;
    require(value_->is_object(), "an object");
    for (const auto& [key, member] : value_->get_ref<const nlohmann::json::object_t&>())
      visit(key, Field(&member, this, key));
  }

  void each_item(const auto& visit) const {
    if (!*this) return;
    require(value_->is_array(), "a list");
    for (std::size_t index = 0; index < value_->size(); ++index)
      visit(Field(&(*value_)[index], this, std::to_string(index)));
  }

  double number() const {
    require(*this && value_->is_number(), "a number");
    return value_->get<double>();
  }

  // oumi writes counts as 28.0.
  std::uint64_t whole(double limit = 0x1p63) const {
    const double value = number();
    require(value >= 0 && value == std::floor(value), "a whole number");
    if (value >= limit) require(false, fmt::format("below {:.0f}", limit));
    return static_cast<std::uint64_t>(value);
  }

  std::string text() const {
    require(*this && value_->is_string(), "text");
    return value_->get<std::string>();
  }

  std::optional<double> optional_number() const {
    return *this ? std::optional(number()) : std::nullopt;
  }

 private:
  Field(const nlohmann::json* value, const Field* parent, std::string_view key)
      : value_(value), parent_(parent), key_(key) {}

  std::string path() const {
    return parent_ && parent_->parent_ ? parent_->path() + '.' + key_ : key_;
  }

  void require(bool holds, std::string_view what) const {
    if (!holds) throw base::Error("{} should be {}", parent_ ? path() : "it", what);
  }

  const nlohmann::json* value_;
  const Field* parent_ = nullptr;
  std::string key_;
};

// A timer that never ended has a count of 0, and nothing else.
std::optional<Stats> read_stats(const Field& stats) {
  if (!stats || stats["count"].whole() == 0) return std::nullopt;
  Stats result{.count = stats["count"].whole(),
               .mean = stats["mean"].number(),
               .median = stats["median"].number(),
               .std_dev = stats["std_dev"].number(),
               .min = stats["min"].number(),
               .max = stats["max"].number(),
               .percentage = stats["percentage"].optional_number(),
               .p95 = stats["p95"].optional_number().value_or(NAN)};
  result.total =
      stats["total"].optional_number().value_or(result.mean * static_cast<double>(result.count));
  return result;
}

std::optional<Stats> summarise(const Field& values) {
  analysis::Accumulator accumulator;
  values.each_item([&](const Field& value) { accumulator.add(value.number()); });
  return accumulator.stats();
}

void read_named(const Field& named, std::optional<Stats> (*read)(const Field&), NamedStats& into) {
  named.each_member([&](const std::string& name, const Field& each) {
    if (const std::optional<Stats> stats = read(each)) into[name] = *stats;
  });
}

analysis::Readings read_logged(const Field& entry) {
  analysis::ReadingSummary summary;
  entry["gpu_memory"].each_item([&](const Field& mib) {
    summary.add({Gauge::logged_allocated, 0, mib["allocated"].number() * analysis::bytes_per_mib});
    summary.add({Gauge::logged_reserved, 0, mib["reserved"].number() * analysis::bytes_per_mib});
  });
  analysis::Readings readings = summary.finish();
  const Field temperature = entry["gpu_temperature"];
  if (temperature.is_list()) {
    readings[Gauge::logged_temperature] = summarise(temperature);
  } else if (temperature["count"]) {
    readings[Gauge::logged_temperature] = read_stats(temperature);
  }
  return readings;
}

void read_gauges(const Field& entry, analysis::Readings& readings) {
  for (const report::Metric& group : report::rank_metrics()) {
    for (const report::Metric& metric : group.members) {
      if (!metric.gauge) continue;
      const Field gauges = entry[group.key];
      readings[*metric.gauge] = read_stats(gauges[metric.key]);
    }
  }
  const Field health = entry["gpu_health"];
  const Field shares = health["throttle_reasons"];
  if (shares) readings.throttle_shares.emplace();
  shares.each_member([&](const std::string& reason, const Field& share) {
    readings.throttle_shares->emplace(reason, share.number());
  });
}

analysis::GpuResult read_gpu(const Field& entry) {
  analysis::GpuResult gpu;
  const Field times = entry["gpu"];
  if (!times) return gpu;
  const auto ns = [](const Field& time) { return static_cast<std::int64_t>(time.whole(0x1p62)); };
  gpu.times = {.events = times["events"].whole(),
               .busy_ns = ns(times["busy_ns"]),
               .idle_ns = ns(times["idle_ns"]),
               .compute_ns = ns(times["compute_ns"]),
               .comm_ns = ns(times["comm_ns"]),
               .memory_ns = ns(times["memory_ns"]),
               .exposed_comm_ns = ns(times["exposed_comm_ns"])};
  const Field detail = entry["gpu_detail"];
  if (detail["exposed_memory_ns"]) gpu.times->exposed_memory_ns = ns(detail["exposed_memory_ns"]);
  if (detail["idle_host_ns"]) {
    gpu.times->explained_idle_ns = gpu.times->idle_ns;
    gpu.times->host_wait_ns = ns(detail["idle_host_ns"]);
  }
  entry["kernels"].each_item([&](const Field& kernel) {
    const std::string name = kernel["name"].text();
    gpu.kernels.push_back({name, kernel["count"].whole(), ns(kernel["total_ns"]),
                           model::collective_in_name(name).has_value()});
  });
  return gpu;
}

std::optional<analysis::HostUsage> read_host(const Field& host) {
  if (!host) return std::nullopt;
  analysis::HostUsage usage;
  for (const analysis::HostFigure& figure : analysis::host_figures)
    usage.figures.*figure.value = host[figure.key].optional_number();
  return usage;
}

// Reads what the terminal, the CSV and the cross-rank tree need. The JSON report copies the file.
void read_report_entry(const Field& entry, RankResult& rank) {
  using State = model::RankState;
  for (const State state :
       {State::running, State::exited, State::failed, State::killed, State::missing}) {
    if (entry["state"].text() == name_of(state)) rank.state = state;
  }
  if (entry["dropped"]) rank.dropped = entry["dropped"].whole();
  rank.steps = read_stats(entry["steps"]);
  for (std::size_t phase = 0; phase < rank.phases.size(); ++phase)
    rank.phases[phase] = read_stats(entry["phases"][model::phase_names[phase]]);
  rank.tokens_per_second = entry["tokens_per_second"].optional_number();
  read_named(entry["ranges"], read_stats, rank.ranges);
  read_named(entry["counters"], read_stats, rank.counters);
  read_gauges(entry, rank.readings);
  rank.host = read_host(entry["host"]);
}

bool is_report_entry(const Field& entry) {
  return entry["rank"] && entry["state"] && entry["phases"];
}

RankEntry read_entry(const Field& entry, std::optional<int> rank) {
  if (entry["rank"]) rank = static_cast<int>(entry["rank"].whole(model::max_world_size));
  RankResult result{.state = model::RankState::unknown,
                    .total_time = entry["total_time"].optional_number(),
                    .readings = read_logged(entry)};
  if (entry["hostname"]) result.hostname = entry["hostname"].text();
  read_named(entry["timers"], read_stats, result.timers);
  read_named(entry["cuda_timers"], read_stats, result.cuda_timers);
  read_named(entry["measurements"], summarise, result.timers);
  read_named(entry["cuda_measurements"], summarise, result.cuda_timers);
  if (is_report_entry(entry)) read_report_entry(entry, result);
  // A tracker writes such an empty entry for a rank that was missing from the run.
  if (!result.hostname && result.timers.empty() && result.cuda_timers.empty() && !result.total_time)
    result.state = model::RankState::missing;
  return {rank, std::move(result)};
}

nlohmann::json parse(std::string_view text) {
  if (const auto excess = base::exceeded_json_limit(text, {.depth = 64, .values = 20'000'000}))
    throw base::Error("it has {}, the limit", *excess);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // As "[json.exception.parse_error.101] parse error at line 1, column 2: ...; last read: '...'"
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    throw base::Error("{}",
                      base::shortened(base::printable(reason.substr(0, reason.find(';'))), 160));
  }
}

}  // namespace

std::vector<RankEntry> read_entries(std::string_view text) {
  const nlohmann::json parsed = parse(text);
  const Field document(parsed);
  std::vector<RankEntry> entries;
  if (document.is_list()) {
    if (parsed.size() > model::max_world_size)
      throw base::Error("it has more than {} ranks", model::max_world_size);
    int rank = 0;
    document.each_item([&](const Field& entry) { entries.push_back(read_entry(entry, rank++)); });
    return entries;
  }
  document.each_member([&](const std::string& key, const Field& entry) {
    if (key.starts_with("rank") && rank_in(key)) entries.push_back(read_entry(entry, rank_in(key)));
  });
  if (entries.empty()) {
    entries.push_back(read_entry(document, std::nullopt));
    entries.back().is_whole_report_entry = is_report_entry(document);
    if (is_report_entry(document)) entries.back().result.gpu = read_gpu(document);
  }
  return entries;
}

std::optional<int> read_world_size(std::string_view text) {
  try {
    return static_cast<int>(Field(parse(text))["WORLD_SIZE"].whole(model::max_world_size + 1));
  } catch (const base::Error&) {
    return std::nullopt;
  }
}

}  // namespace trainprof::telemetry
