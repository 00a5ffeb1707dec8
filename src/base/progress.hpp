// A line on a terminal's standard error while long work goes on, which is gone afterwards.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace trainprof::base {

class Progress {
 public:
  // Shows "WORK: 42% of AMOUNT", where 42% is `done` of `total`.
  Progress(std::string work, std::uint64_t total, std::string amount);

  std::atomic<std::uint64_t> done = 0;

 private:
  void show(const std::stop_token& stop) const;

  std::string work_;
  std::uint64_t total_;
  std::string amount_;
  std::jthread thread_;
};

}  // namespace trainprof::base
