#include "sampler/host_monitor.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <functional>
#include <latch>
#include <thread>

#include "base/clock.hpp"
#include "support.hpp"

namespace host_monitoring {

using namespace trainprof;
using enum model::HostGauge;

constexpr std::int64_t second = base::ns_per_second;

void compute_for_50_ms() {
  for (const std::int64_t end_ns = base::thread_cpu_ns() + second / 20;
       base::thread_cpu_ns() < end_ns;)
    continue;
}

// A fork of this process that does its task when asked.
class Fork {
 public:
  explicit Fork(const std::function<void()>& task) {
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends_.data()) == 0);
    pid = ::fork();
    REQUIRE(pid >= 0);
    ::close(ends_[pid == 0 ? 0 : 1]);
    if (pid != 0) return;
    for (char byte = 0; ::read(ends_[1], &byte, 1) == 1;) {
      task();
      if (::write(ends_[1], &byte, 1) != 1) break;
    }
    ::_exit(0);
  }
  ~Fork() {
    ::shutdown(ends_[0], SHUT_RDWR);
    ::waitpid(pid, nullptr, 0);
    ::close(ends_[0]);
  }

  void run() {
    char byte = 0;
    REQUIRE(::write(ends_[0], &byte, 1) == 1);
    REQUIRE(::read(ends_[0], &byte, 1) == 1);
  }

  pid_t pid = 0;

 private:
  std::array<int, 2> ends_{};
};

// Watches this process, on a clock that leaves time for everything.
struct Watch {
  model::HostReading read(const std::vector<sampler::ChildProcess>& children = {}) {
    return monitor.read({::getpid(), ::getpid(), children}, now_ns += 3600 * second).value();
  }

  sampler::HostMonitor monitor;
  std::int64_t now_ns = 0;
};

TEST_CASE("totals keep the time of threads and workers that have ended") {
  Watch watch;
  const model::HostReading before = watch.read();
  model::HostReading during;
  {
    Fork worker(compute_for_50_ms);
    worker.run();
    std::latch has_computed(1);
    std::latch was_read(1);
    const std::jthread thread([&] {
      compute_for_50_ms();
      has_computed.count_down();
      was_read.wait();
    });
    has_computed.wait();
    during = watch.read({{worker.pid, true}});
    was_read.count_down();
  }
  const model::HostReading after = watch.read();
  CHECK(during[workers] == 1);
  CHECK(after[workers] == 0);
  CHECK(during[threads] > before[threads]);
  CHECK(*during[cpu_ms] - *before[cpu_ms] >= 30);
  CHECK(*during[children_cpu_ms] - *before[children_cpu_ms] >= 30);
  CHECK(after[helper_cpu_ms] == 0);
  for (const auto total : {cpu_ms, queue_ms, children_cpu_ms, worker_queue_ms, read_kib})
    CHECK(after[total] >= during[total]);
}

#ifndef TRAINPROF_SANITIZED  // its shadow memory is terabytes, in which the sample finds nothing
TEST_CASE("pages that forked workers share count once, until they are written to") {
  constexpr std::size_t bytes = 256 << 20;
  void* const memory =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  std::memset(memory, 1, bytes);
  {
    Fork writer([&] { std::memset(memory, 2, bytes / 2); });
    const Fork reader([] {});
    Watch watch;
    const auto workers_mib = [&] {
      watch.read({{writer.pid, true}, {reader.pid, true}});
      return *watch.read({{writer.pid, true}, {reader.pid, true}})[worker_memory_kib] / 1024;
    };
    const std::int64_t at_first = workers_mib();
    CHECK(at_first < 48);
    writer.run();
    CHECK(std::abs(workers_mib() - at_first - 128) < 24);
    // The rank's copy is now its own, and the workers share half of the old one.
    std::memset(memory, 3, bytes);
    CHECK(std::abs(workers_mib() - at_first - 384) < 48);
  }
  ::munmap(memory, bytes);
}
#endif

TEST_CASE("readings slow down with age, and are frequent again from the first step") {
  sampler::HostMonitor monitor;
  sampler::RankProcesses self{::getpid(), ::getpid()};
  monitor.read(self, second);
  CHECK_FALSE(monitor.is_due(second + 1));
  monitor.read(self, 3600 * second);
  CHECK_FALSE(monitor.is_due(3610 * second));
  self.has_stepped = true;
  monitor.read(self, 7200 * second);
  CHECK(monitor.is_due(7210 * second));
}

TEST_CASE("a process that has ended gives no reading") {
  const pid_t pid = Fork([] {}).pid;
  CHECK_FALSE(sampler::HostMonitor().read({pid, pid}, second));
}

}  // namespace host_monitoring
