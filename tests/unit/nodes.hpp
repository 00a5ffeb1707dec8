// A job's nodes as each records itself, and their folders.
#pragma once

#include "base/clock.hpp"
#include "model/job.hpp"
#include "recording/block.hpp"
#include "recording/disk_writer.hpp"
#include "recording/manifest.hpp"
#include "recording/payload.hpp"
#include "support.hpp"

namespace trainprof::test {

inline constexpr std::int64_t second = base::ns_per_second;
inline constexpr std::int64_t boot_wall_ns = 1'700'000'000 * second;

// Its times are given in the leader's seconds, and stored on its own clock.
struct TestNode {
  explicit TestNode(int number, std::int64_t clock_ahead_ns = 0) : ahead_ns(clock_ahead_ns) {
    const std::string host = "host-" + std::to_string(number);
    job = {.session = "job",
           .hosts = {host},
           .started_wall_ns = boot_wall_ns + 100 * second + number,
           .exit_code = 0,
           .key = "key",
           .expected_nodes = 2,
           .nodes = {{.name = std::to_string(number),
                      .host = host,
                      .is_leader = number == 0,
                      .wall_offset_ns = boot_wall_ns - ahead_ns}}};
    if (number == 0) return;
    for (const int at : {100, 200}) node().clock_samples.push_back({time(at), -ahead_ns, 50'000});
  }

  model::Node& node() { return job.nodes.front(); }
  std::int64_t time(double seconds) const {
    return static_cast<std::int64_t>(seconds * 1e9) + ahead_ns;
  }

  // It makes a step a second.
  model::Process& add_rank(model::Identity identity, int from = 100, int to = 110) {
    const auto number = static_cast<std::uint32_t>(processes.size());
    const auto steps = static_cast<std::uint64_t>(to - from);
    return processes.emplace_back(model::Process{.host = node().host,
                                                 .number = number,
                                                 .pid = static_cast<int>(100 + number),
                                                 .identity = identity,
                                                 .start_ns = time(from),
                                                 .last_event_ns = time(to),
                                                 .updated_ns = time(to),
                                                 .wall_offset_ns = node().wall_offset_ns,
                                                 .end_ns = time(to),
                                                 .exit = {0},
                                                 .last_step = steps,
                                                 .is_final = true,
                                                 .tallies = {{0, {0, 2 * steps, 2 * steps}}}});
  }

  static model::StepPart step_of(const model::Process& process, std::uint64_t number) {
    const std::int64_t end_ns = process.start_ns + static_cast<std::int64_t>(number) * second;
    return {.number = number, .begin_ns = end_ns - second, .end_ns = end_ns};
  }

  model::RecordedJob part() const {
    return {.job = job,
            .processes = processes,
            .replay = [](const model::Process& process, model::EventSink& sink) {
              for (std::uint64_t step = 1; step <= process.last_step; ++step)
                sink.on_step(step_of(process, step));
            }};
  }

  // A block a step, each with a timer unless it is the leader's summary. It may break off.
  void write(const recording::RunPaths& paths, std::uint64_t last_step = UINT64_MAX) const {
    std::filesystem::create_directories(paths.recording());
    bool is_whole = true;
    for (const model::Process& whole : processes) {
      is_whole = is_whole && last_step >= whole.last_step;
      write_file(paths.process_file(whole.number),
                 blocks_of(whole, last_step, !paths.is_relayed()));
    }
    model::Job written = job;
    if (!is_whole) written.exit_code.reset();
    if (is_whole && !paths.is_relayed()) recording::write_ledger(paths, processes);
    recording::write_manifest(paths.manifest(), written);
  }

  std::int64_t ahead_ns;
  model::Job job;
  std::vector<model::Process> processes;

 private:
  static std::string blocks_of(const model::Process& whole, std::uint64_t last_step,
                               bool has_timers) {
    recording::BlockPacker packer;
    recording::PayloadBuilder builder;
    std::string bytes;
    for (std::uint64_t number = 1; number <= std::min(last_step, whole.last_step); ++number) {
      const model::StepPart step = step_of(whole, number);
      builder.add_step(step);
      if (has_timers) {
        builder.add_name(1, "work", "");
        builder.add_span(1, {model::SpanKind::timer, 1, step.begin_ns, step.end_ns});
      }
      model::Process process = whole;
      if (number < whole.last_step) {
        process.updated_ns = process.last_event_ns = step.end_ns;
        process.last_step = number;
        process.tallies = {{0, {0, 2 * number}}};
        process.end_ns.reset();
        process.exit = {};
        process.is_final = false;
      }
      bytes += packer.pack(builder.finish(process, 0));
    }
    return bytes;
  }
};

inline bool has_note(const std::vector<std::string>& notes, std::string_view words) {
  return std::ranges::any_of(notes, [&](const std::string& note) { return contains(note, words); });
}

}  // namespace trainprof::test
