#include "analysis/analyse.hpp"
#include "support.hpp"

using namespace trainprof;
using doctest::Approx;

namespace {

constexpr std::int64_t ms = 1'000'000;

struct Rank {
  std::uint64_t tokens = 0;
  model::Facts facts;
  std::int64_t work_ms = 50;
};

// Twenty steps of 100 ms, but for the first ones, which have their own times and twice the tokens.
analysis::Result analyse_job(const std::vector<Rank>& ranks, base::NamedValues settings = {},
                             const std::vector<std::int64_t>& first_ms = {900}, int absent = 0,
                             std::vector<model::Capture> captures = {}) {
  model::RecordedJob run{.job = {.settings = std::move(settings), .captures = std::move(captures)}};
  const int count = static_cast<int>(ranks.size());
  for (int rank = 0; rank < count; ++rank) {
    run.processes.push_back({.pid = rank,
                             .identity = {rank, count + absent},
                             .last_step = 20,
                             .is_final = true,
                             .facts = ranks[rank].facts});
  }
  run.replay = [&](const model::Process& process, model::EventSink& sink) {
    const Rank& rank = ranks[process.pid];
    std::int64_t begin_ns = 0;
    for (std::uint64_t step = 1; step <= 20; ++step) {
      const bool is_early = step <= first_ms.size();
      const std::int64_t ns = (is_early ? first_ms[step - 1] : 100) * ms;
      sink.on_step({.source = model::StepSource::automatic,
                    .has_phases = true,
                    .number = step,
                    .begin_ns = begin_ns,
                    .end_ns = begin_ns + ns,
                    .tokens = is_early ? 2 * rank.tokens : rank.tokens,
                    .phase_ns = {0, rank.work_ms * ms, 0, 0, ns - rank.work_ms * ms}});
      begin_ns += ns;
    }
  };
  return analysis::analyse(run);
}

std::optional<double> tokens_of(const analysis::Result& result) {
  return result.main.throughput.figures.inputs.tokens_per_step.value;
}

base::NamedValues sizes(std::int64_t tp, std::int64_t cp, std::int64_t pp) {
  return {{"tp", tp}, {"cp", cp}, {"pp", pp}};
}

}  // namespace

TEST_CASE("steps that our own capture slowed are left out, unless they are all there is") {
  const auto analyse_with = [](const char* backend, std::uint64_t first, std::uint64_t last) {
    const model::Capture capture{.id = 1,
                                 .backend = backend,
                                 .end_ns = 9'000'000'000,
                                 .first_step = first,
                                 .last_step = last};
    return analyse_job({{100}}, {}, {900, 200, 200, 200, 300, 300, 300, 2000}, 0, {capture});
  };
  for (const char* backend : {"torch", "nsys"}) {
    const analysis::Result result = analyse_with(backend, 5, 7);
    const analysis::Mfu& figures = result.main.throughput.figures;
    CHECK(figures.tokens_per_second.value() == Approx(1000));
    CHECK(result.main.ranks[0].tokens_per_second.value() == Approx(1000));
    CHECK(figures.notes.back() == "Throughput leaves out steps 5-9, which the capture slowed.");
  }
  CHECK(analyse_with("native", 5, 7).main.throughput.profiled_steps.empty());
  const analysis::Throughput whole = analyse_with("torch", 1, 20).main.throughput;
  CHECK((whole.profiled_steps.empty() && whole.figures.tokens_per_second));
  CHECK(whole.figures.notes.back().starts_with("Throughput includes the overhead"));
}

TEST_CASE("a token counts once, however many ranks see it") {
  std::vector<Rank> ranks(16, {100});
  CHECK(tokens_of(analyse_job(ranks)) == 1600);
  CHECK(tokens_of(analyse_job(ranks, sizes(2, 2, 2))) == 200);
  for (int rank = 0; rank < 16; ++rank)
    ranks[rank] = rank < 8 ? Rank{100, {{"tokens.cover", "sequence shard"}}} : Rank{};
  CHECK(tokens_of(analyse_job(ranks, sizes(2, 2, 2))) == 400);
}

TEST_CASE("tokens are unknown without every replica, or with a layout that does not fit") {
  const std::vector<Rank> ranks(2, {100});
  CHECK(tokens_of(analyse_job(ranks, sizes(1, 1, 2), {900}, 2)) == 200);
  CHECK(!tokens_of(analyse_job(ranks, sizes(3, 1, 1))));
  const analysis::Result half = analyse_job(ranks, {}, {900}, 2);
  CHECK(!tokens_of(half));
  CHECK(test::contains(half.main.throughput.figures.notes.at(0), "only 2 of the batch's 4"));
}

TEST_CASE("slow first steps are warm-up, with their tokens") {
  for (const std::vector<std::int64_t>& first_ms :
       {std::vector<std::int64_t>{100}, {900, 700, 200}}) {
    const analysis::Throughput found = analyse_job({{100}}, {}, first_ms).main.throughput;
    CHECK(found.warmup_steps == first_ms.size());
    CHECK(found.steps->last == 20);
    CHECK(found.figures.tokens_per_second.value() == Approx(1000));
  }
}

TEST_CASE("the parameters of stages add up, once for each stage") {
  const Rank dense{100, {{"model.stage_params", "1000"}, {"gpu.name", "NVIDIA A100-PCIE-40GB"}}};
  const Rank sparse{0, {{"model.stage_params", "8000"}, {"model.active_params", "2000"}}};
  const analysis::Mfu found =
      analyse_job({dense, dense, sparse, sparse}, sizes(2, 1, 2)).main.throughput.figures;
  CHECK(found.inputs.params.value == 9000);
  CHECK(found.mfu.value() * 1e9 == Approx(1e9 * 6 * 3000 * 1000 / (4 * 312e12)));
  CHECK(!analyse_job({dense, dense}, sizes(2, 1, 2), {900}, 2).main.throughput.figures.mfu);
}

TEST_CASE("ranks that report different layouts hold different modules") {
  const Rank vision{999, {{"layout", "dp=1"}, {"model.params", "5"}}};
  const Rank text{100, {{"layout", "tp=2 dp=1"}, {"model.params", "70"}}};
  const analysis::Result result = analyse_job({vision, text, text});
  CHECK(result.main.ranks[2].coordinates->tp == 1);
  CHECK(tokens_of(result) == 100);
  CHECK(result.main.throughput.figures.inputs.params.value == 70);
}

TEST_CASE("a heavy stage is no straggler, and a slow rank within a stage is one") {
  std::vector<Rank> ranks(6, {.work_ms = 20});
  ranks[4].work_ms = ranks[5].work_ms = 70;
  CHECK(analyse_job(ranks).main.findings.size() == 1);
  const analysis::AttemptResult staged = analyse_job(ranks, sizes(1, 1, 3)).main;
  CHECK(test::contains(staged.straggler_search.message.value().text(),
                       "others of its pipeline stage."));
  REQUIRE(staged.findings.size() == 1);
  CHECK(test::contains(staged.findings[0].message.text(),
                       "(ranks 4-5) works 70 ms a step (median), against 20 ms on the others."));
  CHECK(test::contains(
      analyse_job(ranks, sizes(1, 1, 6)).main.straggler_search.message.value().text(),
      "no stage has two"));

  ranks[1].work_ms = 100;
  const auto findings = analyse_job(ranks, sizes(1, 1, 3)).main.findings;
  const auto slow =
      std::ranges::find(findings, model::FindingKind::straggler, &analysis::Finding::kind);
  REQUIRE(slow != findings.end());
  CHECK(slow->ranks == std::vector{1});
  CHECK(test::contains(slow->message.text(), "against 20 ms on the other rank of its stage"));
  // The heavy stage would still take 70 of the 100 ms.
  CHECK(slow->lost_share.value() == Approx(0.3));
}
