#include "report/terminal.hpp"

#include <random>

#include "analysis/analyse.hpp"
#include "live_support.hpp"
#include "report/verdict.hpp"

namespace trainprof::report {
namespace {

using test::contains;

std::string unruly_words(std::size_t count) {
  std::string text;
  while (count-- > 0) text += count % 9 == 0 ? test::unruly + ' ' : "word ";
  return text;
}

void add_clutter(analysis::Result& result, std::mt19937& random) {
  for (std::size_t count = random() % 40; count > 0; --count) {
    result.main.findings.push_back(
        {.kind = count % 7 == 0 ? model::FindingKind::crash : model::FindingKind::stall,
         .ranks = {static_cast<int>(random() % result.main.ranks.size())},
         .message = {unruly_words(1 + random() % 120)},
         .advice = unruly_words(random() % 60)});
  }
  for (std::size_t count = random() % 40; count > 0; --count)
    result.notes.push_back(unruly_words(1 + random() % 60));
  for (model::StreamId id = random() % 20; id > 0; --id)
    result.captures.push_back({.capture = {.id = id, .opened_by = model::OpenedBy::start}});
  for (analysis::RankResult& rank : result.main.ranks) {
    const std::string name = unruly_words(10) + std::to_string(rank.rank % 30);
    rank.timers[name] = {.count = 1'000'000'000, .mean = 1, .total = 1e9};
    rank.gpu.kernels.push_back({.name = name, .count = 1'000'000'000, .total_ns = 1LL << 50});
    rank.dropped = random() % 2;
  }
}

}  // namespace

TEST_CASE("a summary fits one screen, and keeps its answer, whatever else there is to say") {
  std::mt19937 random(4);
  for (const int ranks : {3, 4, 9, 64, 1024}) {
    const int slow = ranks - 2;
    const analysis::Result plain = analysis::analyse(test::stepping_job(ranks, slow, 1, 12));
    for (int round = 0; round < (ranks > 100 ? 1 : 4); ++round) {
      analysis::Result result = plain;
      result.job.is_imported = round == 1;
      add_clutter(result, random);
      const std::string text = terminal_summary(result, "run/report.html");
      test::check_fits_screen(text);
      CHECK(contains(text, fmt::format("Rank {} ", slow)));
      CHECK(text.starts_with(has_failed(result) ? "Rank " : "12 steps in "));
      CHECK(text.ends_with("Report: run/report.html\n"));
      CHECK(contains(text, "trainprof report --full"));
      test::check_fits_screen(telemetry_summary(result));

      const std::string painted =
          terminal_summary(result, "run/report.html", {base::Colours::always()});
      CHECK(painted != text);
      CHECK(base::without_colours(painted) == text);
    }
  }
}

TEST_CASE("the table of ranks has the occasional phases of the job, and fits with all of them") {
  analysis::Result result = analysis::analyse(test::stepping_job(4, 2, 1, 12));
  CHECK(contains(
      terminal_summary(result, {}),
      "Median ms per step:\nrank  steps  step  data  forward  backward  optimizer  wait  other\n"));

  const analysis::Stats rare{.count = 12, .mean = 0.25, .median = 0, .total = 3};
  result.main.ranks[1].phases[model::checkpoint] = rare;
  result.main.ranks[1].steps->mean = 0.987;
  std::string text = terminal_summary(result, {});
  CHECK(contains(text, "Mean ms per step:\n"));
  CHECK(contains(text, " 987 "));
  CHECK(contains(text, "wait  checkpoint  other\n"));
  CHECK(contains(text, " 250 "));

  for (const std::uint64_t steps : {12, 10'000'000}) {
    result.main.ranks[1].steps->count = steps;
    for (const model::Phase phase : {model::eval, model::generate, model::compile})
      result.main.ranks[1].phases[phase] = rare;
    text = terminal_summary(result, {});
    test::check_fits_screen(text);
    CHECK(contains(text, "wait  eval  gen  ckpt  compile  other\n"));
  }
}

TEST_CASE("of many ranks the slow one has a row, and the full report has every one") {
  analysis::Result result = analysis::analyse(test::stepping_job(200, 137, 1, 12));
  for (int note = 0; note < 30; ++note) result.notes.push_back(fmt::format("Note {}.", note));
  const std::string text = terminal_summary(result, {});
  CHECK(contains(text, "\n 137     12"));
  CHECK(contains(text, "Note 0."));
  CHECK_FALSE(contains(text, "Note 29."));

  const std::string full = terminal_summary(result, {}, {.is_full = true});
  test::check_is_text(full);
  for (int rank = 0; rank < 200; ++rank)
    REQUIRE(contains(full, fmt::format("\n{:4}     12", rank)));
  CHECK(contains(full, "Note 29."));
  CHECK_FALSE(contains(full, "--full"));
}

}  // namespace trainprof::report
