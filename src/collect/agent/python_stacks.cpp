#include "agent/python_stacks.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "model/awaited_samples.hpp"
#include "sampler/stack_reader.hpp"

namespace trainprof::agent {
namespace {

constexpr std::size_t max_other_threads = 4;
constexpr int max_tries = 5;
constexpr std::size_t outer_frames_shown = 24;
constexpr std::size_t inner_frames_shown = 40;

std::optional<model::Stack> read_stack(sampler::StackReader& reader,
                                       const model::StackTable& stacks,
                                       const sampler::PythonThread& thread) {
  sampler::LastStack last;
  const auto id = reader.read(thread, last, base::monotonic_ns());
  if (!id) return std::nullopt;
  model::Stack stack = stacks.frames(*id);
  if (stack.size() > outer_frames_shown + inner_frames_shown) {
    const auto middle =
        stack.erase(stack.begin() + outer_frames_shown, stack.end() - inner_frames_shown);
    stack.insert(middle, {.file = "<frames left out>", .function = "..."});
  }
  return stack;
}

// False if the stacks changed while they were read.
bool try_reading(sampler::StackReader& reader, model::StackTable& stacks,
                 const PythonProcess& process, model::Activity& activity) {
  std::vector<sampler::PythonThread> threads = reader.threads();
  // On a GPU, autograd's threads train too, but are younger.
  std::ranges::stable_partition(threads, [&](const sampler::PythonThread& thread) {
    return std::ranges::count(process.trainers, thread.pthread) > 0;
  });
  auto stack = threads.empty() ? std::nullopt : read_stack(reader, stacks, threads.front());
  if (!stack) return false;
  activity.stack = std::move(*stack);
  for (std::size_t index = 1; index < threads.size(); ++index) {
    if (activity.other_threads.size() == max_other_threads) break;
    stack = read_stack(reader, stacks, threads[index]);
    // Loaders, pools and progress bars keep threads that wait for work.
    if (stack && !stack->empty() && !model::is_idle_in(stacks, stacks.add(*stack)))
      activity.other_threads.push_back(std::move(*stack));
  }
  return true;
}

}  // namespace

void read_python_stacks(const PythonProcess& process, model::Activity& activity) {
  sampler::RemoteMemory memory(process.pid);
  const auto runtime = sampler::find_python(memory);
  if (!runtime) {
    activity.no_stack = sampler::why_unreadable(process.pid, process.minor);
    return;
  }
  model::StackTable stacks;
  sampler::StackReader reader(process.pid, *runtime, stacks);
  for (int tries = 0; tries < max_tries; ++tries) {
    if (try_reading(reader, stacks, process, activity)) return;
  }
  activity.no_stack = "its interpreter has ended, or its stack kept changing";
}

}  // namespace trainprof::agent
