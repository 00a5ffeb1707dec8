// What a rank reports of how its training loop is set up. Findings take their causes from it, and
// leave out advice that the job already follows. What is unknown is empty.
#pragma once

#include "model/process.hpp"

namespace trainprof::model {

inline constexpr std::size_t most_steps_awaiting_save = 16;  // as in _loop/_saves.py

// Of the DataLoader that was waited for longest.
struct LoaderFacts {
  std::optional<int> workers;
  std::optional<bool> has_persistent_workers;
  std::optional<bool> has_new_iterator_each_step;  // as with next(iter(loader))
  std::optional<double> wait_seconds;
  // After step 1: how often its workers were started, and the time that this cost.
  std::optional<std::uint64_t> worker_starts;
  std::optional<double> worker_startup_seconds;
};

struct TrainingFacts {
  std::optional<std::uint64_t> recompilations;  // of code that torch.compile had compiled before
  std::optional<std::string> failed_guard;      // that caused most of them
  std::optional<bool> has_dynamic_shapes;       // torch.compile's `dynamic`, if that is given
  std::optional<bool> has_cuda_graphs;
  std::optional<bool> has_fused_optimizer;
  std::optional<std::string> dtype;  // of the matrix products

  LoaderFacts loader;
  LoaderFacts eval_loader;
  std::optional<int> usable_cpus;           // that this rank may run on
  std::optional<std::string> cpu_affinity;  // which those are

  // In the usual step: the backward passes, and DDP's exchanges of gradients where one would do.
  // With 8 micro-batches that is 8, or 1 under no_sync(); unknown without DDP.
  std::optional<int> backward_passes;
  std::optional<int> gradient_syncs;
  std::optional<bool> are_gradients_compressed;  // by DDP, to fewer than 32 bits

  // Of the time in the garbage collector, the share in calls of gc.collect().
  std::optional<double> explicit_gc_share;
  std::optional<bool> is_gc_frozen;     // by gc.freeze()
  std::optional<bool> is_gc_automatic;  // not after gc.disable()

  std::optional<bool> saves_in_background;  // its checkpoints, as with async_save
  // The first steps in which a save in the background ended, and the next one began.
  std::vector<std::uint64_t> steps_awaiting_save;

  // These take the other ranks, so analysis fills them in.
  int ranks_on_its_cpus = 1;
  bool is_on_one_host = false;
  bool do_all_ranks_evaluate = false;
};

TrainingFacts training_facts(const Facts& facts);

}  // namespace trainprof::model
