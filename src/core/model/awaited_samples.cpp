#include "model/awaited_samples.hpp"

#include "model/code_origin.hpp"

namespace trainprof::model {
namespace {

bool is_at_work(const StackSample& sample) {
  return sample.state == ThreadState::running || sample.state == ThreadState::waiting_for_cpu;
}

// Autograd's threads are started from C++.
bool is_of_python_thread(const StackTable& stacks, StackId stack) {
  while (stacks.node(stack).parent != empty_stack) stack = stacks.node(stack).parent;
  return stack == empty_stack ||
         stacks.function(stacks.node(stack).function).file.ends_with("/threading.py");
}

}  // namespace

AwaitedSamples::Wait AwaitedSamples::wait_in(StackId stack) {
  waits_.resize(stacks_.size());
  Wait& wait = waits_[stack];
  if (wait != Wait::not_known_yet) return wait;
  if (stack == empty_stack) return wait = Wait::none;
  const auto function_of = [&](StackId id) -> const Function& {
    return stacks_.function(stacks_.node(id).function);
  };
  const auto& [file, name] = function_of(stack);
  if (file.ends_with("/torch/autograd/graph.py") || file.ends_with("/torch/autograd/__init__.py"))
    return wait = Wait::autograd;
  if (!is_waiting_place(file, name)) return wait = Wait::none;
  for (StackId id = stack; id != empty_stack; id = stacks_.node(id).parent) {
    const std::string& caller = function_of(id).file;
    if (caller.find("/torch/utils/data/") != std::string::npos ||
        caller.find("/torchdata/") != std::string::npos)
      return wait = Wait::loader;
    if (origin_of(caller) > CodeOrigin::pytorch) break;
  }
  return wait = Wait::helper;
}

bool AwaitedSamples::choose(std::span<const StackSample> moment, auto is_awaited) {
  for (std::size_t index = 1; index < moment.size(); ++index) {
    // Whoever holds that thread's GIL is among the others.
    if (moment[index].state == ThreadState::waiting_for_gil) continue;
    if (is_awaited(moment[index])) chosen_.push_back(index);
  }
  return !chosen_.empty();
}

std::span<const std::size_t> AwaitedSamples::find(std::span<const StackSample> moment) {
  chosen_.clear();
  const StackSample& own = moment.front();
  if (own.role != ThreadRole::rank) return chosen_;
  const auto choose_among = [&](ThreadRole role, bool must_be_at_work) {
    return choose(moment, [&](const StackSample& other) {
      return other.role == role && (!must_be_at_work || is_at_work(other));
    });
  };
  const bool is_blocked = own.state == ThreadState::blocked || own.state == ThreadState::unknown;
  const Wait wait = is_blocked ? wait_in(own.stack) : Wait::none;
  if (own.state == ThreadState::waiting_for_gil) {
    choose(moment, [](const StackSample& other) { return other.holds_gil; });
  } else if (wait == Wait::loader) {
    // Without a busy worker, the batch is with the thread that pins it.
    if (!choose_among(ThreadRole::loader_worker, false)) choose_among(ThreadRole::thread, true);
  } else if (wait == Wait::autograd) {
    choose(moment, [&](const StackSample& other) {
      return other.role == ThreadRole::thread && !is_of_python_thread(stacks_, other.stack);
    });
  } else if (wait == Wait::helper) {
    choose(moment,
           [](const StackSample& other) { return other.role != ThreadRole::loader_worker; });
  }
  if (chosen_.empty()) chosen_.push_back(0);
  return chosen_;
}

}  // namespace trainprof::model
