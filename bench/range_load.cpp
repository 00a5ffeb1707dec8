// Emits NVTX ranges for the benchmarks, and prints what one cost in nanoseconds.
//
//   range_load COUNT [PER_SECOND [HOLD_FILE]]
//
// PER_SECOND paces them, unless it is 0. With HOLD_FILE, it then makes HOLD_FILE.PID and idles
// until HOLD_FILE exists.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  constexpr long batch = 1000;
  if (argc < 2) return 2;
  const long batches = std::stol(argv[1]) / batch;
  const long per_second = argc > 2 ? std::stol(argv[2]) : 0;

  nvtxMarkA("loads the profiler before the clock starts");
  const Clock::time_point start = Clock::now();
  std::chrono::duration<double, std::nano> emitting{};
  for (long done = 1; done <= batches; ++done) {
    const Clock::time_point before = Clock::now();
    nvtxRangePushA("batch");
    for (long i = 1; i < batch; ++i) {
      nvtxRangePushA("work");
      nvtxRangePop();
    }
    nvtxRangePop();
    emitting += Clock::now() - before;
    if (per_second > 0) {
      std::this_thread::sleep_until(
          start + std::chrono::nanoseconds(done * (batch * 1'000'000'000 / per_second)));
    }
  }
  std::printf("ns_per_range %.1f seconds %.3f\n",
              emitting.count() / static_cast<double>(batches * batch),
              std::chrono::duration<double>(Clock::now() - start).count());
  std::fflush(stdout);

  if (argc <= 3) return 0;
  std::ofstream(std::string(argv[3]) + "." + std::to_string(getpid())).put('\n');
  while (!std::filesystem::exists(argv[3])) usleep(10000);
}
