#include "synthetic_samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.hpp"

namespace trainprof::bench {
namespace {

constexpr int busy_workers = 4;
constexpr std::int64_t reading_interval_ns = 15 * base::ns_per_second;

const std::string python = "/opt/conda/envs/train/lib/python3.12/";
const std::string packages = python + "site-packages/";
const std::string project = "/home/someone/project/";

// What a gauge is at, or gains in a second if it is a total, and by how much that varies.
struct GaugeModel {
  model::HostGauge gauge;
  bool is_total;
  double usual;
  double spread;
};

using enum model::HostGauge;
constexpr auto gauge_models = std::to_array<GaugeModel>({
    {cpu_ms, true, 1100, 20},
    {system_ms, true, 90, 10},
    {queue_ms, true, 4, 1},
    {trainer_cpu_ms, true, 950, 10},
    {trainer_queue_ms, true, 2, 0.5},
    {children_cpu_ms, true, 3900, 30},
    {helper_cpu_ms, true, 0, 0},
    {worker_queue_ms, true, 10, 3},
    {minor_faults, true, 2000, 300},
    {major_faults, true, 0, 0},
    {read_kib, true, 40'000, 4000},
    {written_kib, true, 8, 2},
    {threads, false, 24, 0},
    {compute_threads, false, 2, 0},
    {workers, false, busy_workers, 0},
    {memory_kib, false, 6e6, 2e4},
    {mapped_kib, false, 9e5, 0},
    {peak_resident_kib, false, 8e6, 0},
    {worker_memory_kib, false, 3e6, 1e5},
    {helper_memory_kib, false, 0, 0},
    {cpus, false, 96, 0},
    {cpu_set_id, false, 1234, 0},
    {cpus_idle_ms, true, 55'000, 500},
    {cpus_stolen_ms, true, 0, 0},
    {other_cpus_idle_ms, true, 0, 0},
    {host_available_kib, false, 9e8, 5e5},
    {memory_limit_kib, false, 1e9, 0},
    {memory_used_kib, false, 8e7, 5e5},
    {memory_cgroup_id, false, 5678, 0},
    {oom_kills, true, 0, 0},
});

}  // namespace

model::StackId SyntheticCode::Stacks::draw(std::mt19937_64& random) const {
  const double point = std::uniform_real_distribution(0.0, bounds.back())(random);
  return ids[std::ranges::lower_bound(bounds, point) - bounds.begin()];
}

model::StackId SyntheticCode::call(model::StackId caller, const std::string& file, const char* name,
                                   int line) {
  return table.add({caller, table.add(model::Function{file, name}), std::uint32_t(line)});
}

std::string SyntheticCode::made_up_name() {
  constexpr auto words = std::to_array(
      {"apply",  "attention", "batch", "buffer", "cast",   "decode", "embed", "foreach",
       "gather", "grad",      "group", "hidden", "layer",  "linear", "load",  "mask",
       "norm",   "pad",       "param", "resize", "rotary", "scale",  "state", "token"});
  const auto word = [&] { return words[random_() % words.size()]; };
  return fmt::format("{}_{}", word(), word());
}

// Each new stack leaves an earlier one at some frame for another line, and may call on from there.
SyntheticCode::Stacks SyntheticCode::grow(model::StackId root, std::size_t count,
                                          bool has_modules) {
  const auto new_function = [&] {
    const std::string folder = random_() % 4 == 0 ? project : packages + "torch/nn/";
    return model::Function{fmt::format("{}part_{}.py", folder, random_() % 16), made_up_name()};
  };
  const auto line = [&] { return static_cast<std::uint32_t>(1 + random_() % 1500); };
  std::vector<model::StackId> frames{table.add({root, table.add(new_function()), line()})};
  Stacks stacks;
  while (stacks.ids.size() < count) {
    model::StackTable::Node node = table.node(frames[random_() % frames.size()]);
    node.line += 1 + random_() % 40;
    frames.push_back(table.add(node));
    for (int depth = 0; depth < 3 && random_() % 3 == 0; ++depth) {
      model::StackId caller = frames.back();
      if (has_modules) {
        caller = call(caller, packages + "torch/nn/modules/module.py", "_wrapped_call_impl", 1775);
        caller = call(caller, packages + "torch/nn/modules/module.py", "_call_impl", 1786);
      }
      frames.push_back(table.add({caller, table.add(new_function()), line()}));
    }
    stacks.ids.push_back(frames.back());
    // Zipf's law.
    const double earlier = stacks.bounds.empty() ? 0 : stacks.bounds.back();
    stacks.bounds.push_back(earlier + 1 / static_cast<double>(stacks.ids.size()));
  }
  return stacks;
}

SyntheticCode::SyntheticCode() {
  const std::string script = project + "train.py";
  const std::string loader = packages + "torch/utils/data/dataloader.py";
  const model::StackId start = call(model::empty_stack, script, "<module>", 310);
  const auto in_loop = [&](int line) { return call(start, script, "main", line); };
  const auto only = [](model::StackId stack) { return Stacks{{stack}, {1}}; };

  const model::StackId fetch = call(in_loop(240), loader, "__next__", 741);
  of_rank[model::data] = only(call(fetch, python + "multiprocessing/queues.py", "get", 113));
  of_rank[model::forward] = grow(in_loop(244), 300, true);
  of_rank[model::backward] = grow(in_loop(246), 10, false);
  of_rank[model::optimizer] = grow(in_loop(250), 60, false);
  of_rank[model::comm_wait] = only(of_rank[model::backward].ids.front());
  of_rank[model::other] = grow(in_loop(255), 30, false);

  model::StackId worker = call(fetch, python + "multiprocessing/process.py", "_bootstrap", 314);
  worker = call(worker, packages + "torch/utils/data/_utils/worker.py", "_worker_loop", 349);
  of_workers = grow(worker, 100, false);
  slow_line = call(worker, project + "dataset.py", "collate", 88);
}

SyntheticSampler::SyntheticSampler(const SyntheticCode& code, int rate, bool is_slow,
                                   std::uint64_t seed, std::int64_t start_ns)
    : code_(code),
      period_ns_(base::ns_per_second / rate),
      is_slow_(is_slow),
      random_(seed),
      time_ns_(start_ns),
      reading_{start_ns} {}

void SyntheticSampler::follow(const model::StepPart& step) {
  std::int64_t end_ns = step.begin_ns;
  for (const model::Phase phase : model::stacked_phases) {
    end_ns = phase == model::comm_wait
                 ? step.end_ns
                 : end_ns + (phase == model::other ? 0 : step.phase_ns[phase]);
    while (time_ns_ < end_ns) add_moment(phase);
  }
}

void SyntheticSampler::add_moment(model::Phase phase) {
  using enum model::ThreadState;
  const auto add = [&](model::StackId stack, model::ThreadRole role, model::ThreadState state) {
    samples_.push_back({time_ns_, weight_ns_, stack, phase, role, state});
  };
  const bool waits = phase == model::data || phase == model::comm_wait;
  add(code_.of_rank[phase].draw(random_), model::ThreadRole::rank, waits ? blocked : running);
  for (int worker = 0; worker < busy_workers; ++worker) {
    add(is_slow_ && random_() % 4 != 0 ? code_.slow_line : code_.of_workers.draw(random_),
        model::ThreadRole::loader_worker, random_() % 10 == 0 ? waiting_for_disk : running);
  }
  if (time_ns_ - reading_.time_ns >= reading_interval_ns) add_reading();
  weight_ns_ = period_ns_ / 16 * std::uniform_int_distribution(8, 24)(random_);
  time_ns_ += weight_ns_;
}

void SyntheticSampler::add_reading() {
  const double seconds = base::to_seconds(time_ns_ - std::exchange(reading_.time_ns, time_ns_));
  for (const GaugeModel& each : gauge_models) {
    const double value =
        std::max(0.0, each.usual + each.spread * std::normal_distribution()(random_));
    std::optional<std::int64_t>& stored = reading_[each.gauge];
    stored =
        each.is_total ? stored.value_or(0) + std::llround(value * seconds) : std::llround(value);
  }
  readings_.push_back(reading_);
}

model::SampleBatch SyntheticSampler::take() {
  taken_ += samples_.size();
  model::SampleBatch batch{.samples = std::exchange(samples_, {}),
                           .host = std::exchange(readings_, {}),
                           .taken = taken_};
  model::StackCopier copier(code_.table, batch.stacks);
  for (model::StackSample& sample : batch.samples) sample.stack = copier.copy(sample.stack);
  return batch;
}

}  // namespace trainprof::bench
