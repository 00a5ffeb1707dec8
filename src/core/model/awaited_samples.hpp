// Decides whose work a rank's time is at one moment: its own, or that of those it waits for.
#pragma once

#include <span>

#include "model/samples.hpp"

namespace trainprof::model {

// Whom a thread waits for, if it is blocked with that stack. A wait for another program is `none`:
// the line that runs it is as near as Python gets.
enum class Wait : std::uint8_t { none, loader, threads, processes, either, autograd };
Wait wait_in(const StackTable& stacks, StackId stack);

// Whether such a thread has nothing to do until another thread or process gives it something.
inline bool is_idle_in(const StackTable& stacks, StackId stack) {
  const Wait wait = wait_in(stacks, stack);
  return wait != Wait::none && wait != Wait::autograd;
}

class AwaitedSamples {
 public:
  // The table may grow meanwhile.
  explicit AwaitedSamples(const StackTable& stacks) : stacks_(stacks) {}

  // Ascending indices into the samples of one moment, valid until the next call. Empty if the
  // training thread's is missing.
  std::span<const std::size_t> find(std::span<const StackSample> moment);

 private:
  bool choose(std::span<const StackSample> moment, auto is_awaited);

  const StackTable& stacks_;
  std::vector<std::optional<Wait>> waits_;  // by stack
  std::vector<std::size_t> chosen_;
};

}  // namespace trainprof::model
