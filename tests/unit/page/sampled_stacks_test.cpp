#include "page/sampled_stacks.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <sstream>

#include "page/flame_graph.hpp"
#include "page/host_series.hpp"
#include "page/page.hpp"
#include "support.hpp"

namespace trainprof::page {
namespace {

const std::string torch_file = "/env/lib/python3.12/site-packages/torch/nn/modules/module.py";
const std::string package_file = "/env/lib/python3.12/site-packages/transformers/trainer.py";

// Each stack continues an earlier one, mostly a recent one, so that some are deep.
model::StackTable random_stacks(std::mt19937& random, std::size_t count, std::size_t functions,
                                const std::string& name) {
  model::StackTable stacks;
  for (std::size_t number = 0; number < functions; ++number) {
    const std::string file =
        number % 4 == 0 ? fmt::format("/job/{}{}.py", name, number) : torch_file;
    stacks.add(model::Function{file, name + std::to_string(number)});
  }
  while (stacks.size() < count) {
    const std::size_t back = random() % 8 == 0 ? random() % stacks.size() : 0;
    stacks.add(model::StackTable::Node{static_cast<model::StackId>(stacks.size() - 1 - back),
                                       static_cast<model::FunctionId>(random() % functions),
                                       static_cast<std::uint32_t>(random() % 900)});
  }
  return stacks;
}

// "train.py 3, .call+ 2": a dot for each level, and a plus where frames are hidden.
std::string outline_of(const FlameGraph& graph, const model::StackTable& stacks) {
  std::string text;
  for (const FlameBox& box : graph) {
    if (box.heading) continue;
    text += fmt::format("{}{}{}{} {}", text.empty() ? "" : ", ", std::string(box.depth - 1, '.'),
                        stacks.function(box.function).name, box.hides_frames ? "+" : "",
                        box.time.seconds);
  }
  return text;
}

analysis::Result sampled_job(int ranks, std::size_t entries, const std::string& name) {
  std::mt19937 random(1);
  analysis::Result result;
  result.profile.stacks = random_stacks(random, 100'000, 20'000, name);
  const auto any_stack = [&] { return static_cast<model::StackId>(random() % 100'000); };
  for (int rank = 0; rank < ranks; ++rank) {
    analysis::HostUsage host;
    for (int point = 0; point < 300; ++point) host.history.push_back({10.0 * point, 1e9, 2.0, 0.1});
    result.main.ranks.push_back({.rank = rank, .state = model::RankState::exited, .host = host});
    analysis::RankProfile& profile = result.profile.ranks.emplace_back(
        analysis::RankProfile{.rank = rank, .steps = 100, .samples = entries, .torn = 2});
    for (std::size_t entry = 0; entry < entries; ++entry) {
      profile.entries.push_back({.key = {any_stack(), static_cast<analysis::JobPhase>(entry % 3),
                                         static_cast<model::ThreadRole>(entry % 2),
                                         static_cast<model::ThreadState>(entry % 7)},
                                 .seconds = 0.5});
    }
  }
  for (int number = 0; number < 12; ++number) {
    analysis::Finding& finding = result.main.findings.emplace_back();
    finding.ranks = {(77 * number + 5) % ranks};
    finding.profile.baseline = analysis::Baseline::peers;
    for (std::size_t entry = 0; entry < entries; ++entry)
      finding.profile.stacks.push_back({any_stack(), {}, 0.5, 0.25});
  }
  return result;
}

nlohmann::json written_stacks(const analysis::Result& result) {
  std::ostringstream text;
  JsonWriter json(text);
  write_sampled_stacks(json, result);
  return nlohmann::json::parse(text.view());
}

}  // namespace

TEST_CASE("a run of PyTorch's frames folds to its first, and to its last where the stack ends") {
  model::StackTable stacks;
  const auto stack_of = [&](std::initializer_list<std::string> names) {
    model::Stack stack;
    for (const std::string& name : names) {
      const bool is_own = name == "main" || name == "block";
      stack.push_back({is_own          ? "/job/train.py"
                       : name == "fit" ? package_file
                                       : torch_file,
                       1, name});
    }
    return stacks.add(stack);
  };
  const std::vector<FlameBranch> branches{
      {{0},
       {{.stack = stack_of({"main", "fit", "call", "hook", "block"}), .seconds = 1},
        {.stack = stack_of({"main", "fit", "call", "impl", "block"}), .seconds = 2},
        {.stack = stack_of({"main", "fit", "call", "impl", "apply", "linear"}), .seconds = 4},
        {.stack = stack_of({"main", "save", "write"}), .seconds = 8}}}};
  FlameBuilder builder(stacks);
  CHECK(outline_of(builder.build(branches, FlameDetail::folded, 100), stacks) ==
        "main 15, .save 8, ..write 8, .fit 7, ..call+ 7, ...linear 4, ...block 3");
  CHECK(outline_of(builder.build(branches, FlameDetail::whole, 100), stacks) ==
        "main 15, .save 8, ..write 8, .fit 7, ..call 7, ...impl 6, ....apply 4, .....linear 4, "
        "....block 2, ...hook 1, ....block 1");
  CHECK(outline_of(builder.build(branches, FlameDetail::folded, 2), stacks) == "main 15, .save 8");
}

TEST_CASE("a very deep stack keeps its outer frames and its innermost") {
  model::StackTable stacks;
  model::Stack stack(5000, {"/job/train.py", 1, "again"});
  stack.back().function = "last";
  const std::vector<FlameBranch> branches{{{0}, {{.stack = stacks.add(stack), .seconds = 1}}}};
  const FlameGraph graph = FlameBuilder(stacks).build(branches, FlameDetail::whole, 10'000);
  REQUIRE(graph.size() == FlameBuilder::max_depth + 2);
  CHECK(graph[FlameBuilder::max_depth].hides_frames);
  CHECK(stacks.function(graph.back().function).name == "last");
}

TEST_CASE("pruning a flame graph changes no box's time, and leaves every box its caller") {
  std::mt19937 random(2);
  for (int round = 0; round < 60; ++round) {
    const model::StackTable stacks = random_stacks(random, 2 + random() % 400, 12, "f");
    std::vector<FlameBranch> branches{{{0, 1}}, {{0, 2, 3}}};
    double total = 0;
    for (int count = 0; count < 200; ++count) {
      const auto seconds = static_cast<float>(1 + random() % 5);
      total += seconds;
      branches[random() % 2].samples.push_back(
          {static_cast<model::StackId>(random() % stacks.size()), model::ThreadState::running,
           seconds, seconds / 2});
    }
    FlameBuilder builder(stacks);
    const auto detail = static_cast<FlameDetail>(round % 2);
    const std::size_t limit = random() % 100;
    FlameGraph all = builder.build(branches, detail, SIZE_MAX);
    const FlameGraph pruned = builder.build(branches, detail, limit);
    REQUIRE(pruned.size() == std::min(all.size(), 4 + limit));
    REQUIRE(pruned.front().time.seconds == total);
    REQUIRE(pruned.front().time.usual_seconds == total / 2);
    REQUIRE(pruned.front().time.by_state[1] == total);

    std::vector<double> unfilled{total};
    for (const FlameBox& box : pruned) {
      REQUIRE(box.depth < unfilled.size());
      unfilled.resize(box.depth + 1);
      REQUIRE((unfilled.back() -= box.time.seconds) >= 0);
      unfilled.push_back(box.time.seconds);
    }
    std::erase_if(all, [&](const FlameBox& box) { return box.priority > limit; });
    REQUIRE(outline_of(all, stacks) == outline_of(pruned, stacks));
  }
}

TEST_CASE("samples and host readings add under 1.5 MB to the page of 1,024 ranks") {
  const test::ScratchFolder folder;
  const auto page_bytes = [&](const Subject& subject) {
    write_page(folder.path / "page.html", subject);
    return std::filesystem::file_size(folder.path / "page.html");
  };
  Subject subject{sampled_job(1024, 2000, "function")};
  const std::uintmax_t with_samples = page_bytes(subject);
  subject.result.profile = {};
  for (analysis::RankResult& rank : subject.result.main.ranks) rank.host.reset();
  const std::uintmax_t added = with_samples - page_bytes(subject);
  CHECK(added < 1'500'000);
  CHECK(added > 500'000);
}

TEST_CASE("long names that grow when they are escaped cost boxes, not bytes") {
  const nlohmann::json stacks =
      written_stacks(sampled_job(40, 500, "\xff\x1b" + std::string(400, '<')));
  CHECK(stacks["flames"]["functions"][0]["label"].get<std::string>().starts_with("\\xff\\x1b<<"));
  CHECK(escape_for_script(stacks["flames"].dump()).size() <= max_flame_bytes);
  CHECK(stacks["flames"]["functions"].size() > 100);
  CHECK(stacks["scopes"].size() == 1 + max_graphed_ranks);
  CHECK(stacks["scopes"][0]["samples"].get<std::string>().starts_with("20,000 samples; 80 torn"));
  CHECK(stacks["other_ranks"].get<std::string>().starts_with("32 of the 40 ranks have a graph"));
}

TEST_CASE("the ranks that findings name have a graph, and so has another") {
  analysis::Result result;
  for (int rank = 0; rank < 1000; ++rank) result.profile.ranks.push_back({.rank = rank});
  std::vector<int> many(500);
  std::iota(many.begin(), many.end(), 400);
  result.main.findings = {{.ranks = many}, {.ranks = {977, 2000}}};
  std::vector<int> ranks;
  for (const analysis::RankProfile* each : graphed_ranks(result)) ranks.push_back(each->rank);
  REQUIRE(ranks.size() == max_graphed_ranks);
  CHECK(ranks[0] == 0);
  CHECK(ranks[1] == 400);
  CHECK(ranks.back() == 977);
}

TEST_CASE("the page says which ranks have no samples, and has nothing for a job without any") {
  analysis::Result result;
  for (int rank = 0; rank < 4; ++rank)
    result.main.ranks.push_back({.rank = rank, .state = model::RankState::exited});
  CHECK(written_stacks(result).is_null());

  result.profile.ranks = {{.rank = 0, .torn = 3, .lost = 4}};
  result.main.ranks[2].is_summary_only = result.main.ranks[3].is_summary_only = true;
  const nlohmann::json stacks = written_stacks(result);
  CHECK(stacks["other_ranks"] ==
        "The samples of ranks 2-3 are in other nodes' folders. There are no samples of rank 1.");
  CHECK(stacks["scopes"][0]["graph"].is_null());
  CHECK(test::contains(stacks["scopes"][0]["samples"].get<std::string>(), "and 4 lost"));
}

TEST_CASE("a rank's reading counts until its next, so that the ranks' extremes are of all ranks") {
  analysis::AttemptResult attempt;
  attempt.ranks = {{.rank = 0, .host = analysis::HostUsage{}}, {.rank = 1}, {.rank = 2}};
  attempt.ranks[2].host.emplace().history = {{.memory_bytes = 9},
                                             {.seconds = 0.006, .memory_bytes = 9}};
  for (int ms = 0; ms <= 6; ++ms)
    attempt.ranks[0].host->history.push_back({.seconds = ms / 1000.0, .memory_bytes = 1});
  std::ostringstream text;
  JsonWriter json(text);
  write_host_series(json, attempt);
  const nlohmann::json series = nlohmann::json::parse(text.view());
  REQUIRE(series.size() == 1);
  const std::vector<float> means(7, 5);
  CHECK(series[0]["mean"]["base64"] == base64(std::as_bytes(std::span(means))));
}

}  // namespace trainprof::page
