#include "base/progress.hpp"

#include <fmt/format.h>

#include <condition_variable>

#include "base/fd.hpp"

namespace trainprof::base {

Progress::Progress(std::string work, std::uint64_t total, std::string amount)
    : work_(std::move(work)), total_(total), amount_(std::move(amount)) {
  if (total == 0 || ::isatty(STDERR_FILENO) == 0) return;
  // A job in the background must not write to the terminal.
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != ::getpgrp()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
}

void Progress::show(const std::stop_token& stop) const {
  constexpr std::chrono::milliseconds interval(300);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  std::string line;
  while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    line = fmt::format("\r{}: {:2}% of {}", work_, std::min<std::uint64_t>(done * 100 / total_, 99),
                       amount_);
    write_all(STDERR_FILENO, line);
  }
  if (!line.empty()) write_all(STDERR_FILENO, '\r' + std::string(line.size(), ' ') + '\r');
}

}  // namespace trainprof::base
