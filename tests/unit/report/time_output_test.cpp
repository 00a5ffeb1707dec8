#include "report/time_output.hpp"

#include <random>

#include "analysis/analyse.hpp"
#include "analysis/diff/compare.hpp"
#include "live_support.hpp"
#include "report/diff_output.hpp"
#include "report/terminal.hpp"

namespace trainprof::report {
namespace {

using analysis::TimeUse;

analysis::Result job_that_took(double seconds,
                               std::initializer_list<std::pair<TimeUse, double>> shares) {
  analysis::Result result = analysis::analyse(test::stepping_job(1, -1, 1, 120));
  result.is_live = false;
  result.time_breakdown = analysis::TimeBreakdown{.wall_seconds = seconds};
  for (const auto& [use, share] : shares)
    result.time_breakdown->shares[static_cast<std::size_t>(use)] = share;
  return result;
}

analysis::Result four_minute_job() {
  return job_that_took(240, {{TimeUse::startup, 0.14},
                             {TimeUse::compute, 0.41},
                             {TimeUse::data, 0.31},
                             {TimeUse::eval, 0},
                             {TimeUse::other, 0.099},
                             {TimeUse::imbalance, 0.04},
                             {TimeUse::shutdown, 0.001}});
}

}  // namespace

TEST_CASE("a summary opens with where the time went, also for one rank with nothing wrong") {
  CHECK(terminal_summary(four_minute_job(), {})
            .starts_with("120 steps in 4 min: 41% compute, 31% data loading, 14% start-up,\n"
                         "4% waiting for slower ranks, 10% other.\n\n"));
}

TEST_CASE("a crash comes before where the time went, unless the job got over it") {
  analysis::Result result = four_minute_job();
  result.main.findings = {{.kind = model::FindingKind::crash, .message = {"Rank 0 crashed."}}};
  const std::string text = terminal_summary(result, {});
  CHECK(text.starts_with("Rank 0 crashed.\n"));
  CHECK(test::contains(text, "\n120 steps in 4 min: "));

  result.main.findings[0].is_past = true;
  CHECK(terminal_summary(result, {}).starts_with("120 steps in 4 min: "));
}

TEST_CASE("the sentence says what the time is of, and what was not measured") {
  analysis::Result result = job_that_took(12, {{TimeUse::startup, 0.25}, {TimeUse::other, 0.75}});
  result.time_breakdown->stretches = {{TimeUse::startup, 3}, {TimeUse::compute, 9}};
  result.main.ranks.resize(2);
  CHECK(wrapped_at_commas(time_sentence(result), 42) ==
        std::vector<std::string>{"120 steps in 12 s:", "75% work in no known phase, 25% start-up.",
                                 "Any communication is within these."});

  result = job_that_took(7500, {{TimeUse::compute, 1}});
  result.time_breakdown->is_whole_job = false;
  result.job.is_imported = true;
  CHECK(time_sentence(result) == "120 traced steps in 2 h 5 min of training time: 100% compute.");

  result = job_that_took(3, {{TimeUse::other, 1}});
  result.attempts.front().steps = 0;
  CHECK(time_sentence(result) == "No steps in 3.0 s.");
  result.time_breakdown.reset();
  CHECK(time_sentence(result).empty());
}

TEST_CASE("percents add up to 100, and each is within 1 of its share") {
  std::mt19937 random(19);
  std::lognormal_distribution<double> weight(0, 2);
  for (int round = 0; round < 500; ++round) {
    analysis::TimeBreakdown time{.wall_seconds = 100};
    double total = 0;
    for (auto& share : time.shares) total += share.emplace(weight(random));
    for (auto& share : time.shares) *share /= total;
    int sum = 0;
    for (const TimePart& part : time_parts(time)) {
      REQUIRE(std::abs(part.percent - 100 * *time.share(part.use)) < 1);
      sum += part.percent;
    }
    REQUIRE(sum == 100);
  }
}

TEST_CASE("a diff tells of a longer start-up although the steps are as before") {
  const analysis::Result before =
      job_that_took(20, {{TimeUse::startup, 0.4}, {TimeUse::compute, 0.6}});
  analysis::Result after =
      job_that_took(80, {{TimeUse::startup, 0.8}, {TimeUse::compute, 0.15}, {TimeUse::eval, 0.05}});
  const auto summary = [&](std::uint64_t steps_after = 120) {
    std::array<analysis::StepLog, 2> logs;
    for (analysis::StepLog& log : logs)
      analysis::analyse(test::stepping_job(1, -1, 1, &log == &logs[1] ? steps_after : 120),
                        std::bind_front(&analysis::StepLog::add, &log));
    return diff_summary(analysis::diff_jobs({"a", before, logs[0]}, {"b", after, logs[1]}, {}), {});
  };
  const std::string text = summary();
  CAPTURE(text);
  CHECK(text.starts_with("No clear change"));
  CHECK(test::contains(text, "64 s, against 8.0 s."));
  CHECK(test::contains(text,
                       "mean of the ranks  before       after       change\n"
                       "whole job            20 s        80 s        +60 s\n"
                       "  start-up          8.0 s  40%   64 s  80%   +56 s\n"
                       "  compute            12 s  60%   12 s  15%    0 ms\n"
                       "  evaluation            -       4.0 s   5%       -\n"));

  CHECK(test::contains(summary(240), "64 s  80%  +40 points\n"));
  after = job_that_took(80, {{TimeUse::startup, 0.41}, {TimeUse::compute, 0.59}});
  CHECK(test::contains(summary(240), " +1 point\n"));

  after.time_breakdown->is_whole_job = false;
  CHECK_FALSE(test::contains(summary(), "start-up"));
}

}  // namespace trainprof::report
