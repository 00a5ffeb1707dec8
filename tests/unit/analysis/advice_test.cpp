#include "analysis/diagnosis/advice.hpp"

#include <doctest/doctest.h>

namespace advice_by_facts {

using namespace trainprof;
using namespace trainprof::analysis;

AttemptResult ranks_with(const model::Facts& facts, std::initializer_list<const char*> hosts) {
  AttemptResult attempt;
  for (const char* host : hosts) {
    attempt.ranks.push_back(
        {.rank = static_cast<int>(attempt.ranks.size()), .hostname = host, .facts = facts});
  }
  return attempt;
}

bool says(const std::string& advice, std::string_view words) {
  return advice.find(words) != std::string::npos;
}

TEST_CASE("the workers of all ranks on the same cores count against those") {
  const model::Facts facts{
      {"loader.workers", "4"}, {"host.usable_cpus", "8"}, {"host.cpu_affinity", "0-7"}};
  const std::string raise = "Raise the DataLoader's num_workers from 4";
  CHECK(advice_on_workers(facts_of(ranks_with(facts, {"a", "b"}))) == raise);
  AttemptResult together = ranks_with(facts, {"a", "a"});
  CHECK(
      advice_on_workers(facts_of(together)) ==
      "Give the loaders more cores: 2 ranks share 8 for their 8 workers (more workers help only if "
      "they wait for storage)");
  together.ranks[1].facts["host.cpu_affinity"] = "8-15";
  CHECK(advice_on_workers(facts_of(together)) == raise);
}

TEST_CASE("more workers than a CPU quota allows are not advised") {
  AttemptResult attempt = ranks_with({{"loader.workers", "4"}, {"host.usable_cpus", "64"}}, {"a"});
  attempt.ranks[0].host.emplace().figures.cpu_quota = 3.5;
  CHECK(says(advice_on_workers(facts_of(attempt)), "it has 4 for 4 workers"));
}

TEST_CASE("ranks that all evaluate are not told to share the validation set") {
  AttemptResult attempt = ranks_with({}, {"a", "a"});
  attempt.ranks[0].phases[model::eval] = Stats{.max = 1};
  CHECK(says(advice_on_side_phase(model::eval, facts_of(attempt), false), "Share the validation"));
  attempt.ranks[1].phases[model::eval] = Stats{.max = 0.2};
  CHECK(says(advice_on_side_phase(model::eval, facts_of(attempt), false), "All ranks evaluate"));
}

TEST_CASE("advice on communication fits the gradients and the hosts") {
  const auto advice = [](const model::Facts& facts, std::initializer_list<const char*> hosts) {
    return advice_on_exposed_comm(facts_of(ranks_with(facts, hosts)));
  };
  CHECK(says(advice({}, {"a", "b"}), "network"));
  CHECK_FALSE(says(advice({}, {"a", "a"}), "network"));
  CHECK(says(advice({{"step.compressed_gradients", "0"}, {"model.dtype", "bf16"}}, {"a"}), "bf16"));
  CHECK_FALSE(says(advice({{"step.compressed_gradients", "1"}}, {"a"}), "bf16"));
  CHECK_FALSE(says(advice({{"model.dtype", "bf16"}}, {"a"}), "bf16"));
}

TEST_CASE("shapes that are dynamic already are not to be made so") {
  const auto advice = [](const char* guard, const char* dynamic) {
    const model::Facts facts{{"compile.failed_guard", guard}, {"compile.dynamic", dynamic}};
    return advice_on_side_phase(model::compile, model::training_facts(facts), true);
  };
  CHECK(says(advice("tensor 'x' size mismatch", ""), "make that dimension dynamic"));
  CHECK(says(advice("tensor 'x' size mismatch", "0"), "dynamic=False"));
  CHECK(says(advice("tensor 'x' size mismatch", "1"), "dynamic already"));
  CHECK(says(advice("x.size()[0] <= 64", ""), "dynamic already"));
}

TEST_CASE("a job without automatic collections keeps its own") {
  CHECK(advice_on_gc({.explicit_gc_share = 1, .is_gc_frozen = true, .is_gc_automatic = false}) ==
        "The job calls gc.collect() itself. Make that call less often.");
}

TEST_CASE("advice on launches leaves out what the job uses") {
  CHECK(advice_on_launches({}) ==
        "Launch fewer, larger kernels: torch.compile, CUDA graphs, a "
        "fused optimizer, larger batches.");
  CHECK(advice_on_launches({.recompilations = 0, .has_fused_optimizer = true}) ==
        "Launch fewer, larger kernels: CUDA graphs, larger batches.");
}

}  // namespace advice_by_facts
