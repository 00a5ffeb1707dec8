#include "recording/run_reader.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "recording/block.hpp"
#include "recording/manifest.hpp"
#include "recording/payload.hpp"

namespace trainprof::recording {
namespace {

namespace fs = std::filesystem;

// Files are known by what they hold, never by their names.
using ProcessKey = std::tuple<std::string, std::uint32_t, std::int64_t>;

ProcessKey key_of(const model::Process& process) {
  return {process.host, process.number, process.start_ns};
}

struct Entry {
  model::Process process;
  fs::path events_file;
  std::uint64_t events_end = 0;
};

class Index {
 public:
  // In a run that is live, or whose trainprof was killed, no file has its last block.
  Index(const model::RecordedJob& run, std::vector<std::string>& notes)
      : is_live_(run.is_live),
        is_unfinished_(run.job.session && !run.job.exit_code),
        notes_(notes) {}

  // Counts only grow, and the latest description is the best one.
  Entry& learn(model::Process process) {
    Entry& entry = entries[key_of(process)];
    auto tallies = std::move(entry.process.tallies);
    for (const auto& [stream, tally] : process.tallies) {
      tallies[stream].dropped = std::max(tallies[stream].dropped, tally.dropped);
      tallies[stream].accepted = std::max(tallies[stream].accepted, tally.accepted);
    }
    if (process.updated_ns >= entry.process.updated_ns) entry.process = std::move(process);
    entry.process.tallies = std::move(tallies);
    return entry;
  }

  void scan(const fs::path& file) {
    BlockReader reader(file);
    FileFacts facts;
    while (const auto payload = reader.next()) {
      std::optional<PayloadHeading> heading = read_heading(*payload);
      if (!heading) {
        ++facts.malformed_blocks;
        continue;
      }
      facts.unknown_sections += heading->unknown_sections;
      facts.ends_with_final = heading->process.is_final;
      Entry& entry = learn(std::move(heading->process));
      if (entry.events_file.empty() && heading->event_count > 0) entry.events_file = file;
      if (entry.events_file == file) {
        entry.events_end = reader.end_of_last_block();
        entry.process.tallies[heading->stream].stored += heading->event_count;
      } else if (heading->event_count > 0) {
        facts.is_copy = true;
      }
    }
    const std::string fault = describe_fault(reader, facts);
    if (!fault.empty()) {
      notes_.push_back(fmt::format("recording/{} {}.", file.filename().string(), fault));
    }
  }

  std::map<ProcessKey, Entry> entries;

 private:
  struct FileFacts {
    std::uint64_t malformed_blocks = 0;
    std::uint64_t unknown_sections = 0;
    bool ends_with_final = false;
    bool is_copy = false;
  };

  std::string describe_fault(const BlockReader& reader, const FileFacts& facts) const {
    const std::uint64_t damaged = reader.damaged_places() + facts.malformed_blocks;
    if (reader.open_error() != 0) {
      return fmt::format("cannot be read: {}", base::describe_errno(reader.open_error()));
    }
    if (reader.end_of_last_block() == 0 && reader.newer_version()) {
      return fmt::format("is damaged, or has format {}, which needs a newer trainprof",
                         *reader.newer_version());
    }
    if (reader.end_of_last_block() == 0 && damaged > 0) {
      return "is damaged throughout, or is no recording; it was passed over";
    }
    if (damaged > 0) {
      return fmt::format("is damaged in {}; the intact blocks were read",
                         base::counted(damaged, "place"));
    }
    if (facts.is_copy) return "is a copy of another file; it was passed over";
    if (!is_live_ && (reader.ends_mid_block() || (!facts.ends_with_final && !is_unfinished_))) {
      return fmt::format("is cut short; this partial report has its first {}",
                         base::counted(reader.end_of_last_block(), "byte"));
    }
    if (facts.unknown_sections > 0) {
      return fmt::format("has {} that only a newer trainprof can read",
                         base::counted(facts.unknown_sections, "section"));
    }
    return "";
  }

  bool is_live_;
  bool is_unfinished_;
  std::vector<std::string>& notes_;
};

void replay(const Entry& entry, model::EventSink& sink) {
  if (entry.events_file.empty()) return;
  BlockReader reader(entry.events_file, entry.events_end);
  while (const auto payload = reader.next()) {
    const auto heading = read_heading(*payload);
    if (heading && key_of(heading->process) == key_of(entry.process)) read_events(*payload, sink);
  }
}

model::RecordedJob open(const RunPaths& paths, model::RecordedJob run) {
  std::vector<fs::path> files;
  std::error_code failure;
  for (const auto& entry : fs::directory_iterator(paths.recording(), failure)) {
    std::error_code ignored;
    const bool is_hidden = entry.path().filename().native().starts_with('.');
    if (entry.is_regular_file(ignored) && !is_hidden) files.push_back(entry.path());
  }
  if (failure)
    run.job.notes.push_back(fmt::format("recording/ cannot be read: {}.", failure.message()));
  // Largest first, so that of a file and a cut copy of it the whole one is used.
  std::ranges::sort(files);
  std::ranges::stable_sort(files, std::greater{},
                           [&](const fs::path& file) { return fs::file_size(file, failure); });

  Index index(run, run.job.notes);
  for (const fs::path& file : files) index.scan(file);
  for (model::Process& known : std::exchange(run.processes, {})) index.learn(std::move(known));
  for (const auto& [key, entry] : index.entries) {
    run.processes.push_back(entry.process);
    const fs::path file = paths.process_file(entry.process.number);
    if (entry.events_file.empty() && entry.process.total().accepted > 0 &&
        !fs::exists(file, failure)) {
      run.job.notes.push_back(fmt::format("recording/{} is missing.", file.filename().string()));
    }
  }
  run.replay = [entries = std::move(index.entries)](const model::Process& process,
                                                    model::EventSink& sink) {
    replay(entries.at(key_of(process)), sink);
  };
  return run;
}

}  // namespace

model::RecordedJob open_run(const RunPaths& paths) {
  std::error_code failure;
  if (!fs::exists(fs::status(paths.root, failure))) {
    throw base::Error("cannot open {}: {}", paths.root.string(), failure.message());
  }
  if (!fs::exists(paths.manifest(), failure) && !fs::is_directory(paths.recording(), failure)) {
    throw base::Error("{} is not a run; name the folder that holds run.json and recording/",
                      paths.root.string());
  }
  model::RecordedJob run{.is_live = base::is_locked(paths.reserve())};
  run.job = read_manifest(paths.manifest());
  if (run.job.exit_code) run.is_live = false;
  if (!run.is_live && run.job.session && !run.job.exit_code) {
    run.job.notes.emplace_back(
        "The recording is unfinished: trainprof was killed, or is still running on another host. "
        "It holds what happened up to a second before its end.");
  }
  return open(paths, std::move(run));
}

model::RecordedJob open_finished_run(const RunPaths& paths, model::Job job,
                                     const std::vector<model::Process>& processes) {
  return open(paths, {.job = std::move(job), .processes = processes});
}

}  // namespace trainprof::recording
