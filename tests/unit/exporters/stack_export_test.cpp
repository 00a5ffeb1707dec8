#include "exporters/stack_export.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "support.hpp"

namespace trainprof::exporters {
namespace {

constexpr std::int64_t sampled_ms = 1'000'000;

// Two ranks of 3 steps of 10 ms. In each step a rank is sampled once, waiting for two workers.
model::RecordedJob sampled_run(const model::Frame& loading) {
  model::RecordedJob run;
  for (const int rank : {0, 1}) {
    run.processes.push_back({.number = static_cast<std::uint32_t>(rank),
                             .pid = 1 + rank,
                             .identity = {rank, 2, rank},
                             .last_step = 3,
                             .is_final = true});
  }
  run.replay = [loading](const model::Process& /*process*/, model::EventSink& sink) {
    model::SampleBatch batch{.taken = 10, .torn = 2};
    const model::StackId waiting = batch.stacks.add(
        model::Stack{{"/x/site-packages/torch/utils/data/dataloader.py", 1, "__next__"},
                     {"/usr/lib/python3.12/queue.py", 2, "get"}});
    const model::StackId working =
        batch.stacks.add(model::Stack{{"/job/train.py", 7, "<module>"}, loading});
    for (std::int64_t step = 1; step <= 3; ++step) {
      const std::int64_t end_ns = 10 * step * sampled_ms;
      sink.on_step({.number = static_cast<std::uint64_t>(step),
                    .begin_ns = end_ns - 10 * sampled_ms,
                    .end_ns = end_ns});
      const auto add = [&](model::StackId stack, model::ThreadRole role, model::ThreadState state) {
        batch.samples.push_back({end_ns - 1, 10 * sampled_ms, stack, model::data, role, state});
      };
      add(waiting, model::ThreadRole::rank, model::ThreadState::blocked);
      add(working, model::ThreadRole::loader_worker, model::ThreadState::running);
      add(working, model::ThreadRole::loader_worker, model::ThreadState::waiting_for_disk);
    }
    sink.on_samples(batch);
  };
  return run;
}

}  // namespace

TEST_CASE("folded stacks have the chosen ranks' and steps' time, with those who were waited for") {
  const test::ScratchFolder folder;
  const Request request{folder.path / "s.folded", {{1, 1}}, {{2, 3}}};
  const WrittenStacks written = export_stacks(sampled_run({"/job/set.py", 88, "collate"}), request);
  CHECK(base::read_file(request.output, 1000) ==
        "data;loader_worker;<module> (train.py:7);collate (set.py:88) 10000\n"
        "data;loader_worker;<module> (train.py:7);collate (set.py:88);[waiting for the disk] "
        "10000\n");
  CHECK(written.ranks == std::vector{1});
  CHECK(written.samples == 6);
  CHECK(written.notes.back() ==
        "Left out: 2 samples whose stack changed as it was read, and 1 sample that the recording "
        "lost.");
}

TEST_CASE("no name of a file or function can end a folded frame or line") {
  const test::ScratchFolder folder;
  const Request request{folder.path / "s.folded", {}, {{2, 2}}};
  export_stacks(sampled_run({"a;b\n\xff.py", std::nullopt, "f 1\r\u2028é;"}), request);
  const std::string text = base::read_file(request.output, 1000).value();
  CHECK(std::ranges::count(text, '\n') == 2);
  CHECK(std::ranges::count(text, ';') == 3 + 4);
  CHECK(test::contains(text, "é\\x3b (a\\x3bb\\x0a\\xff.py) 10000\n"));
  CHECK_FALSE(test::contains(text, "\r"));
  CHECK_FALSE(test::contains(text, "\u2028"));
}

TEST_CASE("steps without samples are refused, and leave no file") {
  const test::ScratchFolder folder;
  CHECK_THROWS_AS(export_stacks(sampled_run({}), {folder.path / "s.pprof", {}, {{9, 9}}}),
                  base::Error);
  CHECK(std::filesystem::is_empty(folder.path));
}

}  // namespace trainprof::exporters
