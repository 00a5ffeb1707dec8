// A run's folder. The input is run.json, then parts: each a payload, which is packed here since no
// mutation would pass a checksum, or else the bytes of a whole file.
#include "base/error.hpp"
#include "recording/block.hpp"
#include "recording/run_reader.hpp"
#include "targets.hpp"

namespace trainprof::fuzz {
namespace {

constexpr std::string_view part_separator = "\n--part--\n";

void run_recording(std::string_view input) {
  static recording::BlockPacker packer;
  const recording::RunPaths paths{empty_folder()};
  const std::vector<std::string> parts = split(input, part_separator);
  write(paths.manifest(), parts[0]);
  for (std::uint32_t number = 1; number < parts.size(); ++number) {
    const std::string& part = parts[number];
    write(paths.process_file(number), part.starts_with("TPRB") ? part : packer.pack(part));
  }
  try {
    report_on(recording::open_run(paths));
  } catch (const base::Error&) {
    return;
  }
}

Seeds recording_seeds() {
  Seeds seeds;
  for (const auto& run : files_in(source_folder / "tests/runs")) {
    const std::string manifest = contents(run / "run.json");
    std::string all = manifest;
    for (const auto& file : files_in(run / "recording")) {
      if (!file.filename().string().starts_with("process-")) continue;
      recording::BlockReader blocks(file);
      while (const auto payload = blocks.next()) all.append(part_separator).append(*payload);
      seeds.push_back(manifest + std::string(part_separator) + contents(file));
    }
    seeds.push_back(all);
  }
  return seeds;
}

}  // namespace

const Target recording_target{"recording", run_recording, recording_seeds};

}  // namespace trainprof::fuzz
