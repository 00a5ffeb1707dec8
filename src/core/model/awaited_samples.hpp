// Decides whose work a rank's time is at one moment: its own, or that of those it waits for.
#pragma once

#include <span>

#include "model/samples.hpp"

namespace trainprof::model {

class AwaitedSamples {
 public:
  // The table may grow meanwhile.
  explicit AwaitedSamples(const StackTable& stacks) : stacks_(stacks) {}

  // Ascending indices into the samples of one moment, valid until the next call. Empty if the
  // training thread's is missing.
  std::span<const std::size_t> find(std::span<const StackSample> moment);

 private:
  enum class Wait : std::uint8_t { not_known_yet, none, loader, helper, autograd };

  Wait wait_in(StackId stack);
  bool choose(std::span<const StackSample> moment, auto is_awaited);

  const StackTable& stacks_;
  std::vector<Wait> waits_;  // by stack
  std::vector<std::size_t> chosen_;
};

}  // namespace trainprof::model
