// How the stand-in for the CUDA driver tells the stand-in for CUPTI what the job does.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

namespace stand_in {

inline std::int64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// What real CUDA would answer with an error, a spoiled graph or a hang.
inline void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "stand-in: a rule of CUDA was broken: %s\n", rule);
  std::abort();
}

struct Work {
  enum class Kind : std::uint8_t { kernel, copy, memset } kind = Kind::kernel;
  const char* name = nullptr;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t stream = 0;
  std::uint32_t correlation = 0;
  std::uint32_t graph = 0;
};

struct Call {
  std::uint32_t id;
  std::uint32_t correlation;
  std::int64_t begin_ns;
  std::int64_t end_ns;
};

struct Tool {
  void (*on_call)(const Call& call);
  void (*on_work)(const Work& work);
};

void attach(const Tool* attached);

// For a call that may query the GPU.
void require_no_harm_to_graphs();

}  // namespace stand_in
