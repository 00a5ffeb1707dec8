#include "importers/progress.hpp"

#include <fmt/format.h>

#include <condition_variable>

#include "base/text.hpp"

namespace trainprof::importers {

Progress::Progress(std::uint64_t total_bytes) {
  // A job in the background must not write to the terminal.
  if (total_bytes == 0 || ::isatty(STDERR_FILENO) == 0) return;
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != ::getpgrp()) return;
  thread_ = std::jthread([=, this](const std::stop_token& stop) { show(stop, total_bytes); });
}

void Progress::show(const std::stop_token& stop, std::uint64_t total_bytes) const {
  constexpr std::chrono::milliseconds interval(300);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  std::string line;
  while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    line = fmt::format("\rReading traces: {:2}% of {}",
                       std::min<std::uint64_t>(done * 100 / total_bytes, 99),
                       base::format_bytes(total_bytes));
    base::write_all(STDERR_FILENO, line);
  }
  if (!line.empty()) base::write_all(STDERR_FILENO, '\r' + std::string(line.size(), ' ') + '\r');
}

}  // namespace trainprof::importers
