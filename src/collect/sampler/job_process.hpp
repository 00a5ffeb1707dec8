// A process of the job, which may be a Python, become one, or cease to be one.
#pragma once

#include <memory>

#include "sampler/process_sampler.hpp"

namespace trainprof::sampler {

class JobProcess {
 public:
  JobProcess(pid_t pid, pid_t parent, model::StackTable& stacks)
      : pid_(pid), parent_(parent), stacks_(stacks) {}

  // Looks at what it runs, more rarely the longer that has been the same. `parents_python` spares a
  // forked child the search. False if it has ended.
  bool check(std::int64_t now_ns, const ProcessSampler* parents_python);
  void check_soon() { next_check_ns_ = next_search_ns_ = 0; }
  // For when the table of stacks has been emptied.
  void forget_stacks();

  pid_t parent() const { return parent_; }  // when it was found
  ProcessSampler* python() const { return python_.get(); }
  bool is_loader_worker() const { return python_ && python_->is_loader_worker(); }

 private:
  pid_t pid_;
  pid_t parent_;
  model::StackTable& stacks_;
  std::string program_;
  std::optional<std::int64_t> changed_ns_;
  std::int64_t next_check_ns_ = 0;
  std::int64_t next_search_ns_ = 0;
  std::unique_ptr<ProcessSampler> python_;
};

}  // namespace trainprof::sampler
