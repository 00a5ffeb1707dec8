#include "report/ranks_json.hpp"

#include <algorithm>

#include "report/gpu_json.hpp"
#include "report/layout_json.hpp"

namespace trainprof::report {
namespace {

using analysis::NamedStats;
using analysis::RankResult;
using analysis::RankValue;
using analysis::Stats;

struct Statistic {
  std::string_view name;
  std::optional<double> (*get)(const Stats&);
};

template <auto Field>
std::optional<double> get(const Stats& stats) {
  return stats.*Field;
}

// ACROSS has the first six.
constexpr std::size_t across_count = 6;
constexpr std::array<Statistic, 9> statistics{{{"count", get<&Stats::count>},
                                               {"mean", get<&Stats::mean>},
                                               {"median", get<&Stats::median>},
                                               {"std_dev", get<&Stats::std_dev>},
                                               {"min", get<&Stats::min>},
                                               {"max", get<&Stats::max>},
                                               {"total", get<&Stats::total>},
                                               {"percentage", get<&Stats::percentage>},
                                               {"p95", get<&Stats::p95>}}};

constexpr std::array<std::pair<std::string_view, NamedStats RankResult::*>, 3> named_kinds{
    {{"ranges", &RankResult::ranges},
     {"timers", &RankResult::timers},
     {"counters", &RankResult::counters}}};

void write_statistics(JsonWriter& json, const Stats& stats, std::size_t count) {
  json.key("count").value(stats.count);
  for (std::size_t i = 1; i < count; ++i)
    json.key(statistics[i].name).value(statistics[i].get(stats));
}

void write_stats(JsonWriter& json, const std::optional<Stats>& stats) {
  if (!stats) return json.null();
  json.object([&] { write_statistics(json, *stats, statistics.size()); }, JsonWriter::one_line);
}

void write_named(JsonWriter& json, const NamedStats& named) {
  json.object([&] {
    for (const auto& [name, stats] : named) write_stats(json.key(name), stats);
  });
}

// `value_of` gives a rank's optional number.
void write_across(JsonWriter& json, const std::vector<RankResult>& ranks, const auto& value_of) {
  std::vector<RankValue> values;
  for (const RankResult& rank : ranks) {
    if (const auto value = value_of(rank))
      values.push_back({rank.rank, static_cast<double>(*value)});
  }
  const std::optional<analysis::Across> across = analysis::across(values);
  if (!across) return json.null();
  json.object(
      [&] {
        write_statistics(json, across->stats, across_count);
        json.key("min_index").value(across->min_index);
        json.key("max_index").value(across->max_index);
      },
      JsonWriter::one_line);
}

// `stats_of` gives a rank's optional Stats.
void write_stats_across(JsonWriter& json, const std::vector<RankResult>& ranks,
                        const auto& stats_of) {
  if (std::ranges::none_of(ranks,
                           [&](const RankResult& rank) { return stats_of(rank).has_value(); })) {
    return json.null();
  }
  json.object([&] {
    for (const Statistic& statistic : statistics) {
      write_across(json.key(statistic.name), ranks, [&](const RankResult& rank) {
        const std::optional<Stats> stats = stats_of(rank);
        return stats ? statistic.get(*stats) : std::nullopt;
      });
    }
  });
}

void write_named_across(JsonWriter& json, const std::vector<RankResult>& ranks,
                        NamedStats RankResult::*kind) {
  std::set<std::string_view> names;
  for (const RankResult& rank : ranks) {
    for (const auto& [name, stats] : rank.*kind) names.insert(name);
  }
  json.object([&] {
    for (const std::string_view name : names) {
      write_stats_across(
          json.key(name), ranks, [&, key = std::string(name)](const RankResult& rank) {
            const auto found = (rank.*kind).find(key);
            return found == (rank.*kind).end() ? std::nullopt : std::optional(found->second);
          });
    }
  });
}

// Nothing on a GPU is recorded, and the parallel layout is not known.
void write_unmeasured(JsonWriter& json) {
  constexpr std::array<int, 0> none{};
  json.key("cuda_timers").object([] {});
  json.key("gpu_memory").values(none);
  json.key("gpu_temperature").object([] {});
}

}  // namespace

void write_rank(JsonWriter& json, const RankResult& rank) {
  json.object([&] {
    json.key("rank").value(rank.rank);
    json.key("hostname").value(rank.hostname);
    json.key("pid").value(rank.pid);
    json.key("state").value(name_of(rank.state));
    json.key("exit_code").value(rank.exit.code);
    json.key("signal").value(rank.exit.signal);
    json.key("total_time").value(rank.total_time);
    json.key("dropped").value(rank.dropped);
    write_stats(json.key("steps"), rank.steps);
    json.key("phases").object([&] {
      for (std::size_t phase = 0; phase < rank.phases.size(); ++phase) {
        write_stats(json.key(model::phase_names[phase]), rank.phases[phase]);
      }
    });
    for (const auto& [name, kind] : named_kinds) write_named(json.key(name), rank.*kind);
    json.key("domains").object([&] {
      for (const auto& [domain, ranges] : rank.domains) write_named(json.key(domain), ranges);
    });
    json.key("marks").object([&] {
      for (const auto& [name, count] : rank.marks) json.key(name).value(count);
    });
    json.key("thread_names").values(rank.thread_names);
    json.key("open_ranges").values(rank.open_ranges);
    write_unmeasured(json);
    json.key("steps_timed_on_gpu").value(rank.steps_timed_on_gpu);
    write_coordinates(json, rank);
    write_gpu(json, rank);
  });
}

void write_cross_rank(JsonWriter& json, const std::vector<RankResult>& ranks) {
  json.object([&] {
    write_across(json.key("total_time"), ranks, std::mem_fn(&RankResult::total_time));
    write_across(json.key("dropped"), ranks, std::mem_fn(&RankResult::dropped));
    write_stats_across(json.key("steps"), ranks, std::mem_fn(&RankResult::steps));
    json.key("phases").object([&] {
      for (std::size_t phase = 0; phase < model::phase_names.size(); ++phase) {
        write_stats_across(json.key(model::phase_names[phase]), ranks,
                           [&](const RankResult& rank) { return rank.phases[phase]; });
      }
    });
    for (const auto& [name, kind] : named_kinds) write_named_across(json.key(name), ranks, kind);
  });
}

}  // namespace trainprof::report
