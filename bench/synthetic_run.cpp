// Writes the run of a large job that never ran, through the real writer.
//
//   synthetic_run FOLDER [nodes=2] [ranks=16] [steps=200] [tp=1] [pp=1] [slow_rank=R] [slow_step=S]
//                 [block_ms=500] [slow_gpu=R] [collectives=N] [ranges=N] [names=50] [slowness=1]
//                 [gpu=0] [sample_rate=0] [sample_flush_ms=2000]
//
// Steps take about 100 ms, with 2% of noise in each phase, and end together on all ranks. The slow
// rank loads data for 40 ms longer, and the slow step takes 2 s longer on all. Each node has a
// clock of its own. A real agent writes a block every 500 ms; a larger `block_ms` is much quicker.
// With `collectives`, every step is captured, and has so many pairs of a product and an all-reduce.
// The slow GPU takes 15% longer. With `ranges`, every step is captured and has so many. `slowness`
// multiplies the steps' times. With `gpu`, steps are timed on the device too, and have readings.
// With `sample_rate`, ranks have stack samples and host readings, which go into a block every
// `sample_flush_ms`. Again, a larger one is quicker, and changes little once blocks are gathered.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <numeric>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "recording/block.hpp"
#include "recording/disk_writer.hpp"
#include "recording/manifest.hpp"
#include "recording/telemetry_log.hpp"
#include "synthetic_samples.hpp"

namespace {

using namespace trainprof;
using base::ns_per_ms;
using base::ns_per_second;

constexpr std::int64_t start_ns = 1'000 * ns_per_second;
constexpr std::int64_t wall_offset_ns = 1'700'000'000 * ns_per_second;
constexpr std::int64_t transfer_ns = 4 * ns_per_ms;
constexpr model::StreamId capture = 1;

using Options = std::map<std::string, int, std::less<>>;

Options parse(std::span<char*> words) {
  Options options{
      {"nodes", 2},     {"ranks", 16},      {"steps", 200},     {"tp", 1},
      {"pp", 1},        {"slow_rank", -1},  {"slow_step", -1},  {"block_ms", 500},
      {"slow_gpu", -1}, {"collectives", 0}, {"ranges", 0},      {"names", 50},
      {"slowness", 1},  {"gpu", 0},         {"sample_rate", 0}, {"sample_flush_ms", 2000}};
  for (const std::string_view word : words) {
    const auto option = options.find(word.substr(0, word.find('=')));
    const auto value = base::parse_whole_number(word.substr(word.find('=') + 1));
    if (option == options.end() || !value) throw base::Error("cannot understand {}", word);
    option->second = static_cast<int>(*value);
  }
  if (options["nodes"] == 0 || options["ranks"] % options["nodes"] != 0)
    throw base::Error("ranks must be a multiple of nodes");
  return options;
}

// Nearly normal, and the same whenever it is asked for.
double noise(std::uint64_t seed) {
  seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9;
  seed = (seed ^ seed >> 27) * 0x94D049BB133111EB;
  double sum = 0;
  for (const std::uint16_t part : std::bit_cast<std::array<std::uint16_t, 4>>(seed ^ seed >> 31))
    sum += part / 65536.0;
  return (sum - 2) * 1.73;
}

class Writer {
 public:
  Writer(std::string folder, const Options& options)
      : folder_(std::move(folder)),
        options_(options),
        slow_rank_(options.at("slow_rank")),
        slow_gpu_(options.at("slow_gpu")),
        slow_step_(options.at("slow_step")),
        slowness_(options.at("slowness")) {
    for (int step = 1; step <= options.at("steps"); ++step) {
      std::int64_t longest_ns = 0;
      for (int rank = 0; rank < options.at("ranks"); ++rank)
        longest_ns = std::max(longest_ns, sum_of(work_of(rank, step)));
      ends_ns_.push_back(ends_ns_.back() + longest_ns + transfer_ns);
    }
  }

  void write_node(int node) const {
    const int per_node = options_.at("ranks") / options_.at("nodes");
    const model::Job job = job_of(node);
    const recording::RunFolder folder({folder_}, false,
                                      {job.key, 0, job.nodes[0].name, job.nodes[0].is_leader});
    std::vector<model::Process> processes;
    for (int local = 0; local < per_node; ++local) {
      processes.push_back({.host = job.nodes[0].host,
                           .number = static_cast<std::uint32_t>(local),
                           .pid = 1000 + local,
                           .program = "python",
                           .identity = {node * per_node + local, options_.at("ranks"), local},
                           .start_ns = start_ns + ahead_ns(node),
                           .wall_offset_ns = job.nodes[0].wall_offset_ns});
      write_rank(folder.paths(), processes.back(), ahead_ns(node));
    }
    recording::write_ledger(folder.paths(), processes);
    recording::write_manifest(folder.paths().manifest(), job);
  }

 private:
  using Phases = decltype(model::StepPart::phase_ns);

  static std::int64_t ahead_ns(int node) { return node * 37 * ns_per_second; }
  static std::int64_t sum_of(const Phases& phases) {
    return std::reduce(phases.begin(), phases.end());
  }

  Phases work_of(int rank, int step) const {
    Phases phases{2 * ns_per_ms, 28 * ns_per_ms, 56 * ns_per_ms, 8 * ns_per_ms, 0};
    std::uint64_t seed = (std::uint64_t(rank) << 32 | std::uint64_t(step)) * phases.size();
    for (std::int64_t& ns : phases) ns *= slowness_;
    for (std::int64_t& ns : phases)
      ns += static_cast<std::int64_t>(0.02 * static_cast<double>(ns) * noise(++seed));
    for (std::int64_t& ns : phases) ns += rank == slow_gpu_ ? ns * 15 / 100 : 0;
    if (rank == slow_rank_) phases[model::data] += 40 * ns_per_ms;
    if (step == slow_step_) phases[model::optimizer] += 2 * ns_per_second;
    return phases;
  }

  model::Job job_of(int number) const {
    model::Node node{.name = std::to_string(number),
                     .host = fmt::format("gpu-{:04}", number),
                     .is_leader = number == 0,
                     .wall_offset_ns = wall_offset_ns - ahead_ns(number)};
    constexpr int samples = 32;
    for (int sample = 0; sample < samples && number > 0; ++sample) {
      const auto error_ns = static_cast<std::int64_t>(10'000 * noise(number * samples + sample));
      node.clock_samples.push_back(
          {start_ns + ahead_ns(number) + (ends_ns_.back() - start_ns) / (samples - 1) * sample,
           error_ns - ahead_ns(number), 60'000});
    }
    model::Job job{.session = "synthetic",
                   .command = {{"python", "train.py"}},
                   .settings = {{"tp", std::int64_t{options_.at("tp")}},
                                {"pp", std::int64_t{options_.at("pp")}}},
                   .hosts = {node.host},
                   .started_wall_ns = start_ns + wall_offset_ns,
                   .expected_world_size = options_.at("ranks"),
                   .exit_code = 0,
                   .key = "synthetic",
                   .expected_nodes = options_.at("nodes"),
                   .nodes = {node}};
    if (options_.at("collectives") > 0 || options_.at("ranges") > 0) {
      job.captures.push_back({.id = capture,
                              .closed_by = model::ClosedBy::exit,
                              .begin_ns = start_ns + ahead_ns(number),
                              .end_ns = ends_ns_.back() + ahead_ns(number)});
    }
    return job;
  }

  void write_kernels(const model::StepPart& step, model::Process& process,
                     std::ofstream& file) const {
    constexpr auto names = std::to_array(
        {"gemm", "ncclDevKernel_AllReduce_Sum_bf16_RING_LL", "cudaLaunchKernel", "world"});
    constexpr int pairs_per_block = 4096;
    const int count = options_.at("collectives");
    const std::int64_t slot_ns = (step.end_ns - step.begin_ns) / std::max(count, 1);
    recording::BlockPacker packer;
    recording::PayloadBuilder builder;
    for (int index = 0; index < count; ++index) {
      for (model::NameId id = 0; id < names.size() && index % pairs_per_block == 0; ++id)
        builder.add_name(id, names[id], "");
      const std::uint64_t sequence = step.number * count + index;
      const std::int64_t begin_ns = step.begin_ns + index * slot_ns;
      const std::array edges_ns{begin_ns,
                                begin_ns + slot_ns - step.phase_ns[model::comm_wait] / count,
                                begin_ns + slot_ns};
      for (model::NameId name = 0; name < 2; ++name) {
        builder.add_launch({2, 1, 2 * sequence + name, begin_ns + name, begin_ns + name + 1});
        builder.add_gpu_event({.name = name,
                               .correlation = 2 * sequence + name,
                               .begin_ns = edges_ns[name],
                               .end_ns = edges_ns[name + 1]});
      }
      builder.add_collective({.kind = model::CollectiveKind::all_reduce,
                              .group = 3,
                              .group_size = process.identity.world_size,
                              .sequence = sequence,
                              .bytes = 1 << 20,
                              .thread = 1,
                              .begin_ns = begin_ns + 1});
      if ((index + 1) % pairs_per_block != 0 && index + 1 < count) continue;
      process.tallies[capture].accepted += builder.event_count();
      file << packer.pack(builder.finish(process, capture));
    }
  }

  void write_ranges(const model::StepPart& step, const model::Process& process,
                    recording::PayloadBuilder& builder) const {
    const int count = options_.at("ranges");
    const int names = options_.at("names");
    const std::int64_t slot_ns = (step.end_ns - step.begin_ns) / std::max(count, 1);
    for (int index = 0; index < count; ++index) {
      const auto name = static_cast<model::NameId>(index % names);
      if (!builder.has_name(name)) builder.add_name(name, fmt::format("layer {}", name), "");
      const std::int64_t begin_ns = step.begin_ns + index * slot_ns;
      const double share = 0.5 + 0.05 * noise(step.number * count + index + process.number);
      builder.add_span(1, {model::SpanKind::range, name, begin_ns,
                           begin_ns + std::llround(share * static_cast<double>(slot_ns))});
    }
  }

  // What a PyTorch rank on a busy H100 has in each step and second.
  static void add_gpu_telemetry(model::StepPart step, recording::PayloadBuilder& builder) {
    using enum model::Gauge;
    std::uint64_t seed = static_cast<std::uint64_t>(step.end_ns);
    const auto around = [&](double middle, double spread) {
      return std::round(middle + spread * noise(++seed));
    };
    const auto jitter_ns = [&](double spread) {
      return static_cast<std::int64_t>(around(0, spread));
    };
    builder.add_reading({step_allocated, step.end_ns, 512 * around(4e7, 1000)});
    builder.add_reading({step_reserved, step.end_ns, 7e10});
    for (std::int64_t second = step.begin_ns / ns_per_second + 1;
         second <= step.end_ns / ns_per_second; ++second) {
      const std::int64_t time_ns = second * ns_per_second + jitter_ns(100'000);
      for (const auto& [gauge, value] : std::initializer_list<std::pair<model::Gauge, double>>{
               {temperature, around(65, 1)},
               {power, around(600'000, 40'000) / 1000},
               {sm_clock, 15 * around(120, 2)},
               {memory_clock, 2619},
               {utilization, around(97, 1) / 100},
               {memory_used, 7.2e10},
               {throttle_reasons, 0}})
        builder.add_reading({gauge, time_ns, value});
      const std::int64_t later_ns = time_ns + 500'000 + jitter_ns(50'000);
      for (const auto& [gauge, value] : std::initializer_list<std::pair<model::Gauge, double>>{
               {memory_temperature, around(70, 1)},
               {power_throttled, 0},
               {thermal_throttled, 0},
               {pcie_generation, 5},
               {pcie_width, 16},
               {nvlinks, 18}})
        builder.add_reading({gauge, later_ns, value});
    }
    step.is_on_device = true;
    for (std::int64_t& ns : step.phase_ns) ns = std::max<std::int64_t>(0, ns + jitter_ns(300'000));
    step.end_ns = step.begin_ns + sum_of(step.phase_ns) + 1'000'000 + jitter_ns(100'000);
    builder.add_step(step);
  }

  void write_rank(const recording::RunPaths& paths, model::Process& process,
                  std::int64_t ahead_ns) const {
    std::ofstream file(paths.process_file(process.number), std::ios::binary);
    recording::BlockPacker packer;
    recording::PayloadBuilder builder;
    recording::PayloadBuilder ranges;
    recording::TelemetryLog log;
    std::optional<bench::SyntheticSampler> sampler;
    if (const int rate = options_.at("sample_rate"); rate > 0) {
      const int rank = *process.identity.rank;
      sampler.emplace(code_, rate, rank == slow_rank_, rank, process.start_ns);
    }
    const std::int64_t flush_ns = options_.at("sample_flush_ms") * ns_per_ms;
    std::int64_t flushed_ns = process.start_ns;
    const auto store = [&] {
      if (sampler && (process.is_final || process.last_event_ns - flushed_ns >= flush_ns)) {
        builder.add_samples(sampler->take());
        flushed_ns = process.last_event_ns;
      }
      process.updated_ns = process.last_event_ns;
      process.tallies[model::telemetry_stream].accepted += builder.event_count();
      for (const recording::Block& block :
           log.add(builder.finish(process, model::telemetry_stream), packer)) {
        if (block.role != recording::Block::Role::recent) file << block.bytes;
      }
    };
    const std::int64_t block_ns = options_.at("block_ms") * ns_per_ms;
    process.updated_ns = process.last_event_ns = process.start_ns;
    for (int step = 1; step < std::ssize(ends_ns_); ++step) {
      model::StepPart part{.has_phases = true,
                           .number = ++process.last_step,
                           .begin_ns = ends_ns_[step - 1] + ahead_ns,
                           .end_ns = ends_ns_[step] + ahead_ns,
                           .tokens = 4096,
                           .phase_ns = work_of(*process.identity.rank, step)};
      part.phase_ns[model::comm_wait] = part.end_ns - part.begin_ns - sum_of(part.phase_ns);
      builder.add_step(part);
      if (sampler) sampler->follow(part);
      if (options_.at("gpu") > 0) add_gpu_telemetry(part, builder);
      write_kernels(part, process, file);
      write_ranges(part, process, ranges);
      if (ranges.size() >= 256 << 10 || (ranges.size() > 0 && step + 1 == std::ssize(ends_ns_))) {
        process.tallies[capture].accepted += ranges.event_count();
        file << packer.pack(ranges.finish(process, capture));
      }
      process.last_event_ns = part.end_ns;
      if (part.end_ns - process.updated_ns >= block_ns) store();
    }
    process.end_ns = process.last_event_ns;
    process.exit.code = 0;
    process.is_final = true;
    store();
    if (!file.flush()) throw base::Error("cannot write to {}", folder_);
  }

  std::string folder_;
  const Options& options_;
  int slow_rank_;
  int slow_gpu_;
  int slow_step_;
  int slowness_;
  bench::SyntheticCode code_;
  std::vector<std::int64_t> ends_ns_{start_ns};  // on the leader's clock; by step
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw base::Error("name the folder to write the run in");
  const Options options = parse({argv + 2, argv + argc});
  const Writer writer(argv[1], options);
  for (int node = 0; node < options.at("nodes"); ++node) writer.write_node(node);
  return 0;
} catch (const std::exception& error) {
  base::say(error.what());
  return 2;
}
