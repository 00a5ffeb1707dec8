#include "model/awaited_samples.hpp"

#include "model/code_origin.hpp"

namespace trainprof::model {
namespace {

bool is_at_work(const StackSample& sample) {
  using enum ThreadState;
  return sample.state == running || sample.state == waiting_for_cpu ||
         sample.state == waiting_for_disk;
}

// Autograd's threads are started from C++.
bool is_of_python_thread(const StackTable& stacks, StackId stack) {
  while (stacks.node(stack).parent != empty_stack) stack = stacks.node(stack).parent;
  return stack == empty_stack ||
         stacks.function(stacks.node(stack).function).file.ends_with("/threading.py");
}

}  // namespace

Wait wait_in(const StackTable& stacks, StackId stack) {
  if (stack == empty_stack) return Wait::none;
  const auto function_of = [&](StackId id) -> const Function& {
    return stacks.function(stacks.node(id).function);
  };
  const auto& [file, name] = function_of(stack);
  if (file.ends_with("/torch/autograd/graph.py") || file.ends_with("/torch/autograd/__init__.py"))
    return Wait::autograd;
  if (origin_of(file) != CodeOrigin::standard_library) return Wait::none;
  const std::string_view module = short_path(file);
  if (module != "threading.py" && module != "selectors.py" && module != "queue.py" &&
      module != "concurrent/futures/thread.py" && !module.starts_with("multiprocessing/") &&
      !(module == "socket.py" && name == "accept"))
    return Wait::none;

  Wait wait = Wait::threads;
  for (StackId id = stack; id != empty_stack; id = stacks.node(id).parent) {
    const std::string& caller = function_of(id).file;
    if (caller.find("/torch/utils/data/") != std::string::npos ||
        caller.find("/torchdata/") != std::string::npos)
      return Wait::loader;
    if (origin_of(caller) > CodeOrigin::pytorch) break;
    const std::string_view path = short_path(caller);
    if (path == "subprocess.py") return Wait::none;
    // A future or a pool may have either kind of worker.
    if (path == "multiprocessing/pool.py" || path.starts_with("concurrent/futures/")) {
      wait = Wait::either;
    } else if (path.starts_with("multiprocessing/") && wait == Wait::threads) {
      wait = Wait::processes;
    }
  }
  return wait;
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
  waits_.resize(stacks_.size());
  std::optional<Wait>& known = waits_[own.stack];
  if (is_blocked && !known) known = wait_in(stacks_, own.stack);
  const Wait wait = is_blocked ? known.value_or(Wait::none) : Wait::none;
  if (own.state == ThreadState::waiting_for_gil) {
    choose(moment, [](const StackSample& other) { return other.is_awaited; });
  } else if (wait == Wait::loader) {
    // Without a busy worker, the batch is with the thread that pins it.
    if (!choose_among(ThreadRole::loader_worker, false)) choose_among(ThreadRole::thread, true);
  } else if (wait == Wait::autograd) {
    choose(moment, [&](const StackSample& other) {
      return other.role == ThreadRole::thread && !is_of_python_thread(stacks_, other.stack);
    });
  } else if (wait != Wait::none) {
    choose(moment, [&](const StackSample& other) {
      const bool is_of_kind = other.role == ThreadRole::thread
                                  ? wait != Wait::processes
                                  : other.role == ThreadRole::subprocess && wait != Wait::threads;
      return is_of_kind && (is_at_work(other) || other.is_awaited);
    });
  }
  // A thread that fetches ahead may itself be waiting for the loader.
  if (chosen_.empty() && wait == Wait::threads && own.phase == data)
    choose_among(ThreadRole::loader_worker, false);
  if (chosen_.empty()) chosen_.push_back(0);
  return chosen_;
}

}  // namespace trainprof::model
