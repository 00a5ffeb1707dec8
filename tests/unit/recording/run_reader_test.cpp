#include "recording/run_reader.hpp"

#include "base/error.hpp"
#include "recording/block.hpp"
#include "recording/disk_writer.hpp"
#include "recording/manifest.hpp"
#include "recording/payload.hpp"
#include "support.hpp"

using namespace trainprof;
using namespace trainprof::recording;

namespace {

constexpr std::size_t block_count = 5;
constexpr std::size_t ranges_per_block = 20;
constexpr std::size_t all_ranges = block_count * ranges_per_block;

// A finished run of one process, whose file the test may rewrite.
struct SmallRun {
  SmallRun() {
    BlockPacker packer;
    PayloadBuilder builder;
    for (std::int64_t block = 1; block <= std::int64_t{block_count}; ++block) {
      builder.add_name(1, "work", "");
      for (std::int64_t i = 0; i < std::int64_t{ranges_per_block}; ++i) {
        builder.add_span(
            7, {model::SpanKind::range, 1, block * 1000 + i * i, block * 1000 + i * i + 3});
      }
      process.tallies[1].accepted += ranges_per_block;
      process.updated_ns = block;
      process.is_final = block == block_count;
      bytes += packer.pack(builder.finish(process, 1));
      block_ends.push_back(bytes.size());
    }
    test::write_file(paths.process_file(0), bytes);
    write_manifest(paths.manifest(), {.session = "small", .exit_code = 0});
  }

  struct Found {
    std::size_t ranges = 0;
    std::uint64_t lost = 0;
    std::string notes;
  };

  Found open() const {
    const model::RecordedJob run = open_run(paths);
    Found found;
    for (const std::string& note : run.job.notes) found.notes += note;
    for (const model::Process& each : run.processes) {
      test::CollectedEvents events;
      run.replay(each, events);
      CHECK((events.spans.empty() || events.names.at(1).first == "work"));
      found.ranges += events.spans.size();
      found.lost += each.total().lost();
    }
    return found;
  }

  test::ScratchFolder folder;
  RunPaths paths{folder.path};
  model::Process process{.host = "node-a", .pid = 1};
  std::string bytes;
  std::vector<std::size_t> block_ends;
};

}  // namespace

TEST_CASE_FIXTURE(SmallRun, "a whole run opens without a note, under any file name") {
  std::filesystem::rename(paths.process_file(0), paths.recording() / "renamed by hand");
  const Found found = open();
  CHECK(found.ranges == all_ranges);
  CHECK(found.notes == "");
}

TEST_CASE_FIXTURE(SmallRun,
                  "a file cut at any byte gives its whole blocks, and says that it is cut") {
  bool has_ledger = false;
  SUBCASE("without a ledger") {}
  SUBCASE("with a ledger, the loss is counted") {
    write_ledger(paths, {process});
    has_ledger = true;
  }
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    CAPTURE(size);
    test::write_file(paths.process_file(0), bytes.substr(0, size));
    const Found found = open();
    const auto whole_blocks = std::ranges::upper_bound(block_ends, size) - block_ends.begin();
    CHECK(found.ranges == whole_blocks * ranges_per_block);
    CHECK(test::contains(found.notes, "process-0.tpr is cut short"));
    if (has_ledger) CHECK(found.ranges + found.lost == all_ranges);
  }
}

TEST_CASE_FIXTURE(SmallRun, "a damaged byte anywhere costs one block, which is counted") {
  write_ledger(paths, {process});
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    CAPTURE(index);
    std::string damaged = bytes;
    damaged[index] = static_cast<char>(~damaged[index]);
    test::write_file(paths.process_file(0), damaged);
    const Found found = open();
    CHECK(found.ranges == all_ranges - ranges_per_block);
    CHECK(found.lost == ranges_per_block);
    CHECK(test::contains(found.notes, "process-0.tpr is"));
  }
}

TEST_CASE_FIXTURE(SmallRun, "a copied file is not counted twice") {
  test::write_file(paths.recording() / "copy", bytes.substr(0, block_ends[1]));
  const Found found = open();
  CHECK(found.ranges == all_ranges);
  CHECK(test::contains(found.notes, "recording/copy is a copy"));
}

TEST_CASE_FIXTURE(SmallRun, "the recording opens without a readable run.json") {
  for (const std::string& text :
       {std::string(), std::string("{\"format_version\": 1"), std::string("[]"),
        std::string("{\"format_version\": 1}"), std::string(100'000, '[')}) {
    test::write_file(paths.manifest(), text);
    const Found found = open();
    CHECK(found.ranges == all_ranges);
    CHECK(test::contains(found.notes, text.starts_with("[[") ? "run.json has more than 16 levels"
                                                             : "run.json is damaged"));
  }
}

TEST_CASE_FIXTURE(SmallRun, "a run of a later format is refused, not misread") {
  test::write_file(paths.manifest(), "{\"format_version\": 99}");
  CHECK_THROWS_AS(open(), base::Error);
}
