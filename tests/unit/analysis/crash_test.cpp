#include "analysis/crash.hpp"

#include <csignal>

#include "support.hpp"

using namespace trainprof;
using analysis::find_crash;

namespace {

constexpr std::int64_t second = 1'000'000'000;

struct TwoDeaths {
  model::Process early{.end_ns = 10 * second, .exit = {.code = 1}};
  model::Process late{.end_ns = 11 * second, .exit = {.signal = SIGKILL}};
  model::Attempt attempt{.world_size = 3, .ranks = {{0, &late}, {1, &early}}};
  model::Job job{.exit_code = 1};

  std::vector<int> blamed() const {
    return find_crash(job, attempt, true).value_or(analysis::Finding{}).ranks;
  }
};

}  // namespace

TEST_CASE_FIXTURE(TwoDeaths, "the earliest failure is the first to die") {
  CHECK(blamed() == std::vector{1});
}

TEST_CASE_FIXTURE(TwoDeaths, "a rank that was slow to shut down still failed first") {
  late.leaving_ns = 9 * second;
  CHECK(blamed() == std::vector{0});
}

TEST_CASE_FIXTURE(TwoDeaths, "of deaths seen together, the launcher's SIGTERM is not the cause") {
  late.end_ns = early.end_ns;
  late.exit = {.signal = SIGTERM};
  CHECK(blamed() == std::vector{1});
}

TEST_CASE_FIXTURE(TwoDeaths, "a spawned rank that failed before it connected is the first to die") {
  job.first_failure = {2, {.code = 3}};
  CHECK(blamed() == std::vector{2});
}

TEST_CASE_FIXTURE(TwoDeaths, "ranks that were told to end have not crashed") {
  job.interrupted_ns = 10 * second;
  CHECK(blamed().empty());
}

TEST_CASE_FIXTURE(TwoDeaths,
                  "a rank that worked on after a signal and was then killed has crashed") {
  job.interrupted_ns = 5 * second;
  late.last_event_ns = 9 * second;
  CHECK(blamed() == std::vector{0});
}

TEST_CASE_FIXTURE(TwoDeaths,
                  "an end that the kernel did not explain counts only if the job failed") {
  early.exit = {};
  CHECK(blamed() == std::vector{1});
  late.exit = {.code = 0};
  job.exit_code = 0;
  CHECK(blamed().empty());
}
