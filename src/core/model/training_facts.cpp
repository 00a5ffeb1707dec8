#include "model/training_facts.hpp"

#include <charconv>
#include <sstream>

namespace trainprof::model {

TrainingFacts training_facts(const Facts& facts) {
  const auto read = [&]<typename Number>(std::string_view key, std::optional<Number>& value) {
    const std::string text = find_fact(facts, key).value_or("");
    Number number{};
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc{})
      value = number;
  };
  const auto read_flag = [&](std::string_view key, std::optional<bool>& value) {
    if (const auto text = find_fact(facts, key); text == "0" || text == "1") value = text == "1";
  };
  const auto read_loader = [&](const std::string& prefix, LoaderFacts& loader) {
    read(prefix + "workers", loader.workers);
    read_flag(prefix + "persistent_workers", loader.has_persistent_workers);
    read_flag(prefix + "new_iterator_each_step", loader.has_new_iterator_each_step);
    read(prefix + "wait_seconds", loader.wait_seconds);
    read(prefix + "worker_starts", loader.worker_starts);
    read(prefix + "worker_startup_seconds", loader.worker_startup_seconds);
  };
  TrainingFacts training{.failed_guard = find_fact(facts, "compile.failed_guard"),
                         .dtype = find_fact(facts, "model.dtype"),
                         .cpu_affinity = find_fact(facts, "host.cpu_affinity")};
  read("compile.recompilations", training.recompilations);
  read_flag("compile.dynamic", training.has_dynamic_shapes);
  read_flag("cuda.graphs", training.has_cuda_graphs);
  read_flag("optimizer.fused", training.has_fused_optimizer);
  read_loader("loader.", training.loader);
  read_loader("eval_loader.", training.eval_loader);
  read("host.usable_cpus", training.usable_cpus);
  read("step.backward_passes", training.backward_passes);
  read("step.gradient_syncs", training.gradient_syncs);
  read_flag("step.compressed_gradients", training.are_gradients_compressed);
  read("gc.explicit_share", training.explicit_gc_share);
  read_flag("gc.frozen", training.is_gc_frozen);
  read_flag("gc.automatic", training.is_gc_automatic);
  read_flag("checkpoint.in_background", training.saves_in_background);
  std::istringstream steps(find_fact(facts, "checkpoint.awaited_in_steps").value_or(""));
  for (std::uint64_t step = 0; steps >> step;) training.steps_awaiting_save.push_back(step);
  return training;
}

}  // namespace trainprof::model
