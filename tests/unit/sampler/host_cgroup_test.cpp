#include "sampler/host_cgroup.hpp"

#include <fmt/format.h>

#include "support.hpp"

namespace host_cgroups {

using namespace trainprof;
using enum model::HostGauge;

struct Mounted {
  void write(const std::map<std::string, std::string>& files) const {
    for (const auto& [name, text] : files) test::write_file(folder.path / name, text);
  }
  // `mounts` has {0} for the folder.
  model::HostReading read(std::string_view membership, std::string_view mounts) const {
    model::HostReading reading;
    sampler::Cgroups(membership, fmt::format(fmt::runtime(mounts), folder.path.string()))
        .read(reading);
    return reading;
  }

  test::ScratchFolder folder;
};

TEST_CASE("in cgroup v2, the tightest ancestor sets each limit") {
  const Mounted mounted;
  mounted.write({{"a b/job/cpu.max", "150000 100000\n"},
                 {"a b/job/cpu.stat", "nr_throttled 9\nthrottled_usec 2500000\n"},
                 {"a b/job/memory.max", "8388608\n"},
                 {"a b/job/memory.current", "8388608\n"},
                 {"a b/job/memory.stat", "inactive_file 524288\nactive_file 524288\n"},
                 {"a b/job/step/cpu.max", "400000 100000\n"},
                 {"a b/job/step/memory.max", "4194304\n"},
                 {"a b/job/step/memory.current", "1048576\n"},
                 {"a b/job/step/memory.stat", "inactive_file 0\nactive_file 0\n"},
                 {"a b/job/step/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n"},
                 {"a b/job/step/task/cpu.max", "max 100000\n"}});
  const auto reading = mounted.read("0::/job/step/task\n",
                                    "30 20 0:26 / {0}/a\\040b rw shared:4 - cgroup2 none rw\n");
  CHECK(reading[quota_millicores] == 1500);
  CHECK(reading[throttled_ms] == 2500);
  CHECK(reading[memory_limit_kib] == 8192);
  CHECK(reading[memory_used_kib] == 7168);
  CHECK(reading[oom_kills] == 2);
}

TEST_CASE("a container on cgroup v1 has its own part of each hierarchy mounted") {
  const Mounted mounted;
  mounted.write({{"cpu/cpu.cfs_quota_us", "50000\n"},
                 {"cpu/cpu.cfs_period_us", "100000\n"},
                 {"cpu/cpu.stat", "throttled_time 3000000000\n"},
                 {"cpu/rank/cpu.cfs_quota_us", "-1\n"},
                 {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
                 {"memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n"},
                 {"unified/docker/c/cpu.max", "1000 100000\n"}});
  const auto reading =
      mounted.read("0::/docker/c\n5:cpuset:/\n4:memory:/docker/c\n2:cpu,cpuacct:/docker/c/rank\n",
                   "1 0 0:1 / {0}/cpuset rw - cgroup cgroup rw,cpuset\n"
                   "2 0 0:2 /docker/c {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                   "3 0 0:3 /docker/c {0}/memory rw - cgroup cgroup rw,memory\n"
                   "4 0 0:4 / {0}/unified rw - cgroup2 cgroup2 rw\n");
  CHECK(reading[quota_millicores] == 500);
  CHECK(reading[throttled_ms] == 3000);
  CHECK_FALSE(reading[memory_limit_kib]);
  CHECK(reading[oom_kills] == 1);
}

TEST_CASE("a cgroup that is out of sight, or garbled, gives no readings") {
  const Mounted mounted;
  mounted.write({{"cpu.max", "1000 100000\n"}, {"odd/cpu.max", "5 0"}, {"odd/memory.max", "-"}});
  const model::HostReading none;
  CHECK(mounted.read("0::/../other\n", "1 0 0:1 / {0} rw - cgroup2 none rw") == none);
  CHECK(mounted.read("0::/jobs\n", "1 0 0:1 /job {0} rw - cgroup2 none rw") == none);
  CHECK(mounted.read("0::/\n", "1 0 0:1 / {0}/odd rw - cgroup2 none rw") == none);
  CHECK(mounted.read("", "") == none);
  CHECK(mounted.read("::x\n\n:", " - cgroup2 \\") == none);
}

}  // namespace host_cgroups
