#include "sampler/job_process.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "base/clock.hpp"
#include "base/processes.hpp"

namespace trainprof::sampler {

bool JobProcess::check(std::int64_t now_ns, const ProcessSampler* parents_python) {
  if (now_ns < next_check_ns_) return true;
  std::error_code failure;
  std::string program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid_), failure);
  if (failure) {
    const auto stat = base::stat_process(pid_);
    if (!stat || stat->has_ended) return false;
  }
  const bool is_first = !changed_ns_;
  if (is_first || program != program_ || (python_ && !python_->is_still_python())) {
    program_ = std::move(program);
    python_.reset();
    changed_ns_ = next_search_ns_ = now_ns;
  }
  const std::int64_t age_ns = now_ns - *changed_ns_;
  next_check_ns_ = now_ns + std::min(age_ns / 2, base::ns_per_second);
  // Between vfork and exec a child has its parent's memory, so the first look only notes the time.
  if (is_first || python_ || now_ns < next_search_ns_) return true;
  // A program may load libpython late.
  next_search_ns_ = now_ns + age_ns;
  RemoteMemory memory(pid_);
  const bool is_forked = parents_python != nullptr && parents_python->runtime().is_in(memory);
  if (const auto runtime = is_forked ? parents_python->runtime() : find_python(memory))
    python_ = std::make_unique<ProcessSampler>(pid_, *runtime, stacks_);
  return true;
}

void JobProcess::forget_stacks() {
  if (python_) python_ = std::make_unique<ProcessSampler>(pid_, python_->runtime(), stacks_);
}

}  // namespace trainprof::sampler
