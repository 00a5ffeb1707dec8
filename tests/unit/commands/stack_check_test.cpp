#include <cerrno>

#include "doctor/checks.hpp"
#include "support.hpp"

namespace trainprof::doctor {

TEST_CASE("doctor says how to allow stacks, by what forbids them") {
  const auto advice_for = [](std::optional<std::int64_t> scope) {
    const Check check = judge_memory_access({EPERM, EACCES, scope});
    CHECK(check.status == Status::warning);
    CHECK(test::contains(check.summary, "hotspots and hangs will have no Python stacks"));
    return check.advice;
  };
  CHECK(test::contains(advice_for(2), "sysctl kernel.yama.ptrace_scope=1"));
  CHECK(test::contains(advice_for(3), "reboot"));
  CHECK(test::contains(advice_for(1), "--cap-add SYS_PTRACE"));
  CHECK(test::contains(advice_for(std::nullopt), "--cap-add SYS_PTRACE"));
  // Root may read at any scope but the last.
  CHECK(judge_memory_access({0, 0, 2}).status == Status::ok);
}

}  // namespace trainprof::doctor
