#include "analysis/diagnosis/advice.hpp"

#include <fmt/format.h>

#include "analysis/diagnosis/rule_helpers.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::string_view cheaper_samples =
    "Or make each sample cheaper: decode and tokenise ahead of time, on fast storage.";

std::string advice_on_worker_count(const model::LoaderFacts& loader,
                                   const model::TrainingFacts& facts) {
  if (!loader.workers) return "Try more DataLoader workers";
  if (*loader.workers == 0) return "Set the DataLoader's num_workers, which is 0";
  const int workers = *loader.workers * facts.ranks_on_its_cpus;
  if (!facts.usable_cpus || workers < *facts.usable_cpus)
    return fmt::format("Raise the DataLoader's num_workers from {}", *loader.workers);
  if (facts.ranks_on_its_cpus == 1) {
    return fmt::format(
        "Give the loader more cores: it has {} for {} (more workers help only if they wait for "
        "storage)",
        *facts.usable_cpus, base::counted(workers, "worker"));
  }
  return fmt::format(
      "Give the loaders more cores: {} ranks share {} for their {} workers (more workers help only "
      "if they wait for storage)",
      facts.ranks_on_its_cpus, *facts.usable_cpus, workers);
}

std::string advice_on_shapes(const model::TrainingFacts& facts, const std::string& guard) {
  // A guard is an expression in a size only where that is a symbol.
  if (facts.has_dynamic_shapes == true || guard.find(".size()") != std::string::npos)
    return "Shapes are dynamic already, but the code depends on that size. Pad the inputs to a few "
           "fixed sizes.";
  return facts.has_dynamic_shapes == false
             ? "Pad the inputs to a few fixed sizes, or drop torch.compile's dynamic=False."
             : "Pad the inputs to a few fixed sizes, or make that dimension dynamic.";
}

std::string advice_on_compiling(const model::TrainingFacts& facts) {
  if (facts.recompilations == 0U)
    return "Each part is compiled once. Keep TORCHINDUCTOR_CACHE_DIR between runs to reuse that.";
  if (!facts.failed_guard) return "TORCH_LOGS=recompiles shows which guard fails.";
  // These are the words of Dynamo's guards on a tensor's shape.
  const bool is_of_shape = facts.failed_guard->find("size mismatch") != std::string::npos ||
                           facts.failed_guard->find(".size()") != std::string::npos;
  return is_of_shape ? advice_on_shapes(facts, *facts.failed_guard)
                     : "Keep that value constant, make it a tensor, or move its use out of the "
                       "compiled code.";
}

std::string advice_on_evaluation(const model::TrainingFacts& facts, bool is_on_all_ranks) {
  if (is_on_all_ranks) return "Evaluate less often, or on fewer samples.";
  return facts.do_all_ranks_evaluate
             ? "All ranks evaluate, but not for equally long. Even out their samples and the work "
               "on metrics, or evaluate less often."
             : "Share the validation set out among all ranks, or evaluate less often.";
}

// Empty if the job may do so already.
std::string_view way_to_send_less(const model::TrainingFacts& facts) {
  if (facts.are_gradients_compressed)
    return *facts.are_gradients_compressed ? "" : ", or send less, with DDP's bf16_compress_hook";
  const bool may_send_half = facts.dtype && facts.dtype != "fp32" && facts.dtype != "tf32";
  return may_send_half ? "" : ", or send less, as in bf16";
}

}  // namespace

model::TrainingFacts facts_of(const AttemptResult& attempt, std::span<const int> ranks) {
  if (attempt.ranks.empty()) return {};
  const RankResult* rank = ranks.empty() ? &attempt.ranks.front() : find_rank(attempt, ranks[0]);
  if (rank == nullptr) return {};
  model::TrainingFacts facts = model::training_facts(rank->facts);
  const std::optional<double> quota = rank->host ? rank->host->figures.cpu_quota : std::nullopt;
  if (quota && quota < facts.usable_cpus) facts.usable_cpus = static_cast<int>(std::ceil(*quota));
  facts.is_on_one_host = facts.do_all_ranks_evaluate = true;
  for (const RankResult& other : attempt.ranks) {
    const bool is_beside = rank->hostname && other.hostname == rank->hostname;
    facts.is_on_one_host = facts.is_on_one_host && is_beside;
    facts.do_all_ranks_evaluate =
        facts.do_all_ranks_evaluate && other.phases[model::eval].value_or(Stats{}).max > 0;
    if (&other != rank && is_beside && facts.cpu_affinity &&
        model::find_fact(other.facts, "host.cpu_affinity") == facts.cpu_affinity)
      ++facts.ranks_on_its_cpus;
  }
  return facts;
}

std::string advice_on_workers(const model::TrainingFacts& facts) {
  // More workers would only take longer to start.
  if (facts.loader.has_new_iterator_each_step.value_or(false))
    return "Call iter(loader) once for each epoch, not in every step";
  return advice_on_worker_count(facts.loader, facts);
}

std::string advice_on_loader(const model::TrainingFacts& facts) {
  if (facts.loader.has_new_iterator_each_step.value_or(false)) {
    return fmt::format("{}, as next(iter(loader)) does.{}", advice_on_workers(facts),
                       facts.loader.workers == 0 ? " Then set num_workers, which is 0." : "");
  }
  return fmt::format("{}. {}", advice_on_workers(facts), cheaper_samples);
}

std::string advice_on_eval_loader(const model::TrainingFacts& facts) {
  return fmt::format("{}. {}", advice_on_worker_count(facts.eval_loader, facts), cheaper_samples);
}

std::string advice_on_gc(const model::TrainingFacts& facts) {
  const bool is_frozen = facts.is_gc_frozen.value_or(false);
  const std::string_view freezing =
      is_frozen ? "" : " gc.freeze() after setting up makes each one shorter.";
  // Without that call, nothing would ever be collected.
  if (facts.is_gc_automatic == false)
    return fmt::format("The job calls gc.collect() itself. Make that call less often.{}", freezing);
  if (facts.explicit_gc_share > 0.5) {
    return fmt::format(
        "The job calls gc.collect() itself. Drop that call, or make it less often.{}", freezing);
  }
  return fmt::format("Call {}gc.disable() and then gc.collect() in the same step on every rank.",
                     is_frozen ? "" : "gc.freeze() after setting up, or ");
}

std::string advice_on_exposed_comm(const model::TrainingFacts& facts) {
  return fmt::format("Do more work for each exchange, with {}{}.{}",
                     facts.backward_passes > 1 ? "larger or more micro-batches"
                                               : "larger batches or accumulation under no_sync",
                     way_to_send_less(facts),
                     facts.is_on_one_host ? "" : " Check that the fast network is in use.");
}

std::string advice_on_launches(const model::TrainingFacts& facts) {
  return fmt::format("Launch fewer, larger kernels: {}{}{}larger batches.",
                     facts.recompilations ? "" : "torch.compile, ",
                     facts.has_cuda_graphs.value_or(false) ? "" : "CUDA graphs, ",
                     facts.has_fused_optimizer.value_or(false) ? "" : "a fused optimizer, ");
}

std::string advice_on_side_phase(model::Phase phase, const model::TrainingFacts& facts,
                                 bool is_on_all_ranks) {
  switch (phase) {
    case model::eval:
      return advice_on_evaluation(facts, is_on_all_ranks);
    case model::generate:
      return "Generate in larger batches or with fewer new tokens, or on an inference server.";
    case model::checkpoint:
      return facts.saves_in_background.value_or(false)
                 ? "Saving is in the background already, and this is the part that blocks. Save "
                   "less often, or less state."
                 : "Save less often, or in the background with "
                   "torch.distributed.checkpoint.async_save.";
    default:
      return advice_on_compiling(facts);
  }
}

}  // namespace trainprof::analysis
