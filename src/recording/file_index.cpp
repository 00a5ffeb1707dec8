#include "recording/file_index.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "recording/payload.hpp"

namespace trainprof::recording {

namespace fs = std::filesystem;

struct FileIndex::FileFacts {
  std::uint64_t malformed_blocks = 0;
  std::uint64_t unknown_sections = 0;
  bool ends_with_final = false;
  bool is_copy = false;
};

ProcessKey key_of(const model::Process& process) {
  return {process.host, process.number, process.start_ns};
}

std::string name_in_run(const RunPaths& part, const fs::path& file) {
  const fs::path folder = part.part.empty() ? "" : part.recording().filename();
  return "recording" / folder / file.filename();
}

void IndexEntry::replay(model::EventSink& sink) const {
  if (events_file.empty()) return;
  BlockReader reader(events_file, events_end);
  while (const auto payload = reader.next()) {
    const auto heading = read_heading(*payload);
    if (heading && key_of(heading->process) == key_of(process)) read_events(*payload, sink);
  }
}

IndexEntry& FileIndex::learn(model::Process process) {
  IndexEntry& entry = entries[key_of(process)];
  auto tallies = std::move(entry.process.tallies);
  for (const auto& [stream, tally] : process.tallies) {
    tallies[stream].dropped = std::max(tallies[stream].dropped, tally.dropped);
    tallies[stream].accepted = std::max(tallies[stream].accepted, tally.accepted);
  }
  if (process.updated_ns >= entry.process.updated_ns) entry.process = std::move(process);
  entry.process.tallies = std::move(tallies);
  return entry;
}

void FileIndex::scan(const std::vector<RunPaths>& folders) {
  struct File {
    fs::path path;
    std::string name;
    std::uintmax_t size;
  };
  std::vector<File> files;
  for (const RunPaths& folder : folders) {
    std::error_code failure;
    for (const auto& entry : fs::directory_iterator(folder.recording(), failure)) {
      std::error_code ignored;
      const std::string name = entry.path().filename();
      if (entry.is_regular_file(ignored) && !name.starts_with('.') &&
          !name.starts_with("node.json"))
        files.push_back({entry.path(), name_in_run(folder, name), entry.file_size(ignored)});
    }
    if (failure) {
      notes_.push_back(
          fmt::format("{} cannot be read: {}.", name_in_run(folder, ""), failure.message()));
    }
  }
  // Largest first, so that of a file and a cut copy of it the whole one is used.
  std::ranges::sort(files, [](const File& a, const File& b) {
    return std::tie(b.size, a.path) < std::tie(a.size, b.path);
  });
  for (const File& file : files) scan(file.path, file.name);
}

void FileIndex::scan(const fs::path& file, const std::string& name) {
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
    const std::uint64_t last_step = heading->process.last_step;
    IndexEntry& entry = learn(std::move(heading->process));
    if (entry.events_file.empty() && heading->event_count > 0) entry.events_file = file;
    if (entry.events_file == file) {
      entry.events_end = reader.end_of_last_block();
      entry.process.tallies[heading->stream].stored += heading->event_count;
      if (heading->stream == model::telemetry_stream) entry.last_stored_step = last_step;
    } else if (heading->event_count > 0) {
      // Folders that were gathered may well overlap.
      if (entry.events_file.parent_path() != file.parent_path()) return;
      facts.is_copy = true;
    }
  }
  const std::string fault = describe_fault(reader, facts);
  if (!fault.empty()) notes_.push_back(fmt::format("{} {}.", name, fault));
}

std::string FileIndex::describe_fault(const BlockReader& reader, const FileFacts& facts) const {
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

}  // namespace trainprof::recording
