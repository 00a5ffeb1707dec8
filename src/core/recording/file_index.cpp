#include "recording/file_index.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "recording/payload.hpp"

namespace trainprof::recording {

namespace fs = std::filesystem;

namespace {

// More than there are between two gathered blocks, unless those could not be written.
constexpr std::uint64_t max_recent_bytes = 64 << 20;

IndexEntry& learn_into(std::map<ProcessKey, IndexEntry>& entries, model::Process process) {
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

IndexEntry& count_block(std::map<ProcessKey, IndexEntry>& entries, PayloadHeading heading,
                        const fs::path& file) {
  const std::uint64_t last_step = heading.process.last_step;
  IndexEntry& entry = learn_into(entries, std::move(heading.process));
  if ((heading.event_count > 0 || heading.has_samples) && entry.events_file.empty())
    entry.events_file = file;
  if (entry.events_file.empty()) return entry;
  entry.process.tallies[heading.stream].stored += heading.event_count;
  if (heading.stream == model::telemetry_stream) entry.last_stored_step = last_step;
  return entry;
}

std::vector<std::string> read_recent(const fs::path& file, std::uint64_t& damaged_places) {
  std::vector<std::string> payloads;
  BlockReader reader(recent_file_of(file));
  for (std::uint64_t bytes = 0; bytes < max_recent_bytes; bytes += payloads.back().size()) {
    const auto payload = reader.next();
    if (!payload) break;
    payloads.emplace_back(*payload);
  }
  damaged_places += reader.damaged_places();
  return payloads;
}

}  // namespace

struct FileIndex::FileFacts {
  int open_error = 0;
  std::uint64_t intact_bytes = 0;
  std::optional<std::uint32_t> newer_version;
  std::uint64_t damaged_places = 0;
  std::uint64_t unknown_sections = 0;
  bool ends_mid_block = false;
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
  for (auto next = span_blocks.begin();;) {
    while (next != span_blocks.end() && next->offset <= reader.end_of_last_block()) {
      const SpanBlock& block = *next++;
      if (block.offset == reader.end_of_last_block() &&
          !sink.wants_spans(block.times.first, block.times.second))
        reader.skip_to(block.end_offset);
    }
    const auto payload = reader.next();
    if (!payload) break;
    const auto heading = read_heading(*payload);
    if (heading && key_of(heading->process) == key_of(process)) read_events(*payload, sink);
  }
  read_events(recent_events, sink);
}

IndexEntry& FileIndex::learn(model::Process process) {
  return learn_into(entries, std::move(process));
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
  std::set<fs::path> recent_files;
  for (const File& file : files) recent_files.insert(recent_file_of(file.path));
  std::erase_if(files, [&](const File& file) { return recent_files.contains(file.path); });
  std::vector<std::map<ProcessKey, IndexEntry>> found(files.size());
  std::vector<FileFacts> facts(files.size());
  base::for_each_in_parallel(files.size(), [&](std::size_t index) {
    found[index] = scan(files[index].path, facts[index]);
  });
  for (std::size_t index = 0; index < files.size(); ++index)
    take(std::move(found[index]), facts[index], files[index].name);
}

std::map<ProcessKey, IndexEntry> FileIndex::scan(const fs::path& file, FileFacts& facts) {
  // These first: a live writer removes them only once their events are in the file.
  const std::vector<std::string> recent = read_recent(file, facts.damaged_places);
  std::map<ProcessKey, IndexEntry> found;
  std::int64_t telemetry_end_ns = -1;
  BlockReader reader(file);
  for (std::uint64_t offset = 0; const auto payload = reader.next();
       offset = reader.end_of_last_block()) {
    std::optional<PayloadHeading> heading = read_heading(*payload);
    if (!heading) {
      ++facts.damaged_places;
      continue;
    }
    facts.unknown_sections += heading->unknown_sections;
    facts.ends_with_final = heading->process.is_final;
    if (heading->stream == model::telemetry_stream) telemetry_end_ns = heading->process.updated_ns;
    const auto times = heading->span_times;
    IndexEntry& entry = count_block(found, std::move(*heading), file);
    entry.events_end = reader.end_of_last_block();
    if (times) entry.span_blocks.push_back({offset, entry.events_end, *times});
  }
  for (const std::string& payload : recent) {
    std::optional<PayloadHeading> heading = read_heading(payload);
    if (!heading) ++facts.damaged_places;
    if (!heading || heading->process.updated_ns <= telemetry_end_ns) continue;
    std::string& events = count_block(found, std::move(*heading), file).recent_events;
    for_each_section(payload, [&](Section tag, const ByteReader& body) {
      if (tag != Section::process) put_section(events, tag, body.rest());
    });
  }
  facts.open_error = reader.open_error();
  facts.intact_bytes = reader.end_of_last_block();
  facts.newer_version = reader.newer_version();
  facts.damaged_places += reader.damaged_places();
  facts.ends_mid_block = reader.ends_mid_block();
  return found;
}

void FileIndex::take(std::map<ProcessKey, IndexEntry> found, FileFacts facts,
                     const std::string& name) {
  for (auto& [key, more] : found) {
    IndexEntry& entry = learn(more.process);
    if (more.events_file.empty()) continue;
    if (entry.events_file.empty()) {
      for (const auto& [stream, tally] : more.process.tallies)
        entry.process.tallies[stream].stored = tally.stored;
      more.process = std::move(entry.process);
      entry = std::move(more);
      continue;
    }
    // Folders that were collected from several hosts may overlap.
    if (entry.events_file.parent_path() != more.events_file.parent_path()) return;
    facts.is_copy = true;
  }
  const std::string fault = describe_fault(facts);
  if (!fault.empty()) notes_.push_back(fmt::format("{} {}.", name, fault));
}

std::string FileIndex::describe_fault(const FileFacts& facts) const {
  const std::uint64_t damaged = facts.damaged_places;
  if (facts.open_error != 0)
    return fmt::format("cannot be read: {}", base::describe_errno(facts.open_error));
  if (facts.intact_bytes == 0 && facts.newer_version) {
    return fmt::format("is damaged, or has format {}, which needs a newer trainprof",
                       *facts.newer_version);
  }
  if (facts.intact_bytes == 0 && damaged > 0) {
    return "is damaged throughout, or is no recording; it was passed over";
  }
  if (damaged > 0) {
    return fmt::format("is damaged in {}; the intact blocks were read",
                       base::counted(damaged, "place"));
  }
  if (facts.is_copy) return "is a copy of another file; it was passed over";
  if (!is_live_ && (facts.ends_mid_block || (!facts.ends_with_final && !is_unfinished_))) {
    return fmt::format("is cut short; this partial report has its first {}",
                       base::counted(facts.intact_bytes, "byte"));
  }
  if (facts.unknown_sections > 0) {
    return fmt::format("has {} that only a newer trainprof can read",
                       base::counted(facts.unknown_sections, "section"));
  }
  return "";
}

}  // namespace trainprof::recording
