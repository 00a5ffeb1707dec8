#include "recording/run_store.hpp"

#include <random>

#include "base/error.hpp"
#include "base/files.hpp"
#include "recording/disk_writer.hpp"
#include "support.hpp"
#include "waiting.hpp"

namespace trainprof::recording {
namespace {

struct StoredRun : test::ScratchFolder {
  RunStore open(StoreOptions options = {}) const {
    options.session = "demo";
    options.local_parent = path;
    return {std::make_shared<RunFolder>(run, false), options};
  }

  static std::string bytes_of(const std::filesystem::path& file) {
    return base::read_file(file, 1 << 20).value_or("absent");
  }

  RunPaths run{path / "out" / "run"};
};

}  // namespace

TEST_CASE_FIXTURE(StoredRun, "whatever is removed, cut or renamed, every file ends up whole") {
  namespace fs = std::filesystem;
  for (unsigned seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    std::minstd_rand random(seed + 1);
    const std::chrono::milliseconds wait(seed % 2 == 0 ? 0 : 3'600'000);
    fs::remove_all(run.root);
    RunStore store = open({.wait_after_removal = wait, .wait_after_renaming = wait});
    std::map<fs::path, std::string> expected;
    std::error_code ignored;
    for (int turn = 0; turn < 40; ++turn) {
      const fs::path file =
          random() % 4 == 0 ? run.capture(1) / "ports.csv" : run.process_file(random() % 3);
      const std::string bytes = std::to_string(random());
      switch (random() % 16) {
        case 0:
          fs::remove_all(path / "out");
          break;
        case 1:
          fs::remove(file);
          break;
        case 2:
          fs::resize_file(file, fs::file_size(file, ignored) / 2, ignored);
          break;
        case 3:
          fs::rename(run.root, path / "aside", ignored);
          break;
        case 4:
          fs::rename(path / "aside", run.root, ignored);
          break;
        case 5:
          store.tick(turn);
          break;
        default:
          REQUIRE(store.append(file, bytes).failure == 0);
          expected[file] += bytes;
      }
    }
    store.settle();
    for (const auto& [file, bytes] : expected) CHECK(bytes_of(file) == bytes);
    CHECK_FALSE(store.local());
    CHECK(store.take_cut_files().empty());
    CHECK(run.is_live());
    fs::remove_all(path / "aside");
  }
}

TEST_CASE_FIXTURE(StoredRun,
                  "of a removed file, what had no copy is counted, and detail goes first") {
  RunStore store = open({.max_copy_bytes = 4'000});
  DiskWriter writer(store);
  for (int i = 0; i < 5; ++i) writer.append({0, 1, 10, std::string(900, 'd')});
  writer.append({0, model::telemetry_stream, 1, std::string(900, 't')});
  writer.sync().wait();
  std::filesystem::remove_all(run.root);
  writer.append({0, 1, 10, std::string(900, 'e')});
  writer.finish();

  CHECK(bytes_of(run.process_file(0)) ==
        std::string(2'700, 'd') + std::string(900, 't') + std::string(900, 'e'));
  CHECK(writer.discarded_events(0, 1) == 20);
  CHECK(writer.discarded_events(0, model::telemetry_stream) == 0);
  CHECK(test::contains(store.notes().at(0), "counted as dropped"));
}

TEST_CASE_FIXTURE(StoredRun,
                  "nothing is written into another run that has taken the folder's name") {
  namespace fs = std::filesystem;
  const RunPaths other{path / "other"};
  const fs::path file = run.process_file(0);
  fs::create_directories(other.recording());
  for (const fs::path& each :
       {other.manifest(), other.process_file(0), recent_file_of(other.process_file(0))})
    base::replace_file(each, [](std::ostream& out) { out << "the other run's"; });
  RunStore store = open();
  const auto swap = [&] {
    if (!fs::exists(other.root)) return;
    fs::rename(run.root, path / "aside");
    fs::rename(other.root, run.root);
  };
  const auto write_own = [](const RunPaths& paths) {
    base::replace_file(paths.manifest(), [](std::ostream& out) { out << "own"; });
  };

  SUBCASE("by an append") {
    store.append(file, "ab");
    swap();
    CHECK(store.append(file, "cd").failure == 0);
    CHECK(bytes_of(store.local().value().process_file(0)) == "abcd");
  }
  SUBCASE("by a whole file") {
    swap();
    store.put("manifest", write_own);
    CHECK(bytes_of(store.local().value().manifest()) == "own");
  }
  SUBCASE("by one that is already under way") {
    store.put("manifest", [&](const RunPaths& paths) {
      swap();
      write_own(paths);
    });
    CHECK(bytes_of(RunPaths{path / "aside"}.manifest()) == "own");
  }
  store.settle();
  for (const fs::path& each : {run.manifest(), file, recent_file_of(file)})
    CHECK(bytes_of(each) == "the other run's");
}

TEST_CASE_FIXTURE(StoredRun, "a failed write names the file as the user knows it") {
  RunStore store = open();
  std::filesystem::create_directory(run.manifest());
  const auto write = [](const RunPaths& paths) {
    base::replace_file(paths.manifest(), [](std::ostream&) {});
  };
  CHECK_THROWS_WITH_AS(store.put("manifest", write), doctest::Contains(run.manifest().c_str()),
                       base::Error);
}

TEST_CASE("a call that does not return is left behind, and no other is begun until it has") {
  const base::StallGuard guard(std::chrono::milliseconds(50));
  std::promise<void> answer;
  CHECK_FALSE(guard.run([answered = answer.get_future().share()] { answered.wait(); }));
  CHECK(guard.is_stalled());
  CHECK_FALSE(guard.run([] { FAIL_CHECK("it was begun"); }));
  answer.set_value();
  CHECK(test::eventually([&] { return !guard.is_stalled(); }));

  const base::StallGuard patient(std::chrono::minutes(1));
  CHECK(patient.get([] { return 7; }) == 7);
  CHECK_THROWS_AS(patient.run([] { throw std::range_error("planted"); }), std::range_error);
}

}  // namespace trainprof::recording
