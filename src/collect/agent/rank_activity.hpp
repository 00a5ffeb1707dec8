// Finds what a rank is doing at this moment, for hang diagnosis and `trainprof stacks`.
#pragma once

#include "agent/python_stacks.hpp"
#include "agent/region_reader.hpp"
#include "model/activity.hpp"
#include "model/process.hpp"
#include "sampler/rank_samples.hpp"

namespace trainprof::agent {

// What can be read of a process quickly, under the agent's lock, and what read_stacks() needs.
struct ActivitySnapshot {
  model::Activity activity;
  PythonProcess python;
  // Its use count limits the threads that read the process at once. Null if the process has ended.
  std::shared_ptr<const void> readers;
};

// Completes the snapshots with Python's stacks, within two seconds. Call it without the agent's
// lock.
std::map<int, model::Activity> read_stacks(std::map<int, ActivitySnapshot> snapshots);

// Reads what shared memory holds: the phase, timers, ranges and collectives.
model::Activity read_activity(const RegionReader& reader);

// Any thread may call it.
void read_training_state(const wire::Region& region, sampler::TrainingState& state);

// Stores as facts what a process was doing when it ended, unless it has reported that itself.
void add_end_facts(const model::Activity& activity, model::Facts& facts);

// Stores as facts, such as `tail.eval_seconds`, the time in side phases since the last step.
void add_tail_facts(const wire::Header& header, model::Facts& facts);

}  // namespace trainprof::agent
