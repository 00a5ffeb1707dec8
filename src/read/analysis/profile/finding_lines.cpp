#include "analysis/profile/finding_lines.hpp"

#include <list>

#include "analysis/profile/excess_lines.hpp"
#include "base/parallel.hpp"

namespace trainprof::analysis {

void find_lines_in_steps(const model::RecordedJob& run, const model::Attempt& attempt,
                         AttemptResult& result, Profile& profile) {
  if (profile.ranks.empty()) return;
  struct Search {
    Search(Finding& of, ChosenSteps chosen, model::StackTable& stacks)
        : finding(of), steps(std::move(chosen)), lines(of, steps, stacks) {}

    Finding& finding;
    ChosenSteps steps;
    ExcessLines lines;
  };
  using Uses = std::vector<std::pair<Search*, const ChosenSteps::Part*>>;
  std::list<Search> searches;
  std::map<int, Uses> by_rank;
  for (Finding& finding : result.findings) {
    std::optional<ChosenSteps> steps = choose_steps(finding, result);
    if (!steps) continue;
    Search& search = searches.emplace_back(finding, std::move(*steps), profile.stacks);
    for (const ChosenSteps::Part& part : search.steps.parts)
      by_rank[part.rank].emplace_back(&search, &part);
  }
  const std::vector<std::pair<int, Uses>> ranks(by_rank.begin(), by_rank.end());
  base::for_each_in_parallel(ranks.size(), [&](std::size_t place) {
    const Uses& uses = ranks[place].second;
    const model::Process& process = *attempt.ranks.at(ranks[place].first);
    std::vector<const StepChoice*> choices;
    for (const auto& [search, part] : uses) choices.push_back(&part->steps);
    const auto read =
        std::make_shared<ComparedSamples>(read_compared_samples(run, process, choices));
    base::in_order([&uses, read, is_on_gpu = process.facts.contains(model::gpu_name_fact)] {
      for (std::size_t index = 0; const auto& [search, part] : uses)
        search->lines.add(*part, read->chosen[index++], *read, is_on_gpu);
    });
  });
  for (Search& search : searches) search.finding.profile = search.lines.finish();
}

void find_lines_outside_steps(const Profile& profile, Finding& finding) {
  constexpr double least_share = 0.1;
  const auto is_of_finding = [&](JobPhase phase) {
    return finding.cause && job_phase_name(phase) == finding.cause->name();
  };
  for (Hotspot hotspot : profile.hotspots) {
    hotspot.seconds_per_step.reset();
    if (is_of_finding(hotspot.phase) &&
        hotspot.seconds >= least_share * finding.lost_seconds.value_or(0))
      finding.profile.hotspots.push_back(std::move(hotspot));
  }
  std::map<std::pair<model::StackId, model::ThreadRole>, float> by_stack;
  for (const RankProfile& rank : profile.ranks) {
    for (const ProfileEntry& entry : rank.entries) {
      if (is_of_finding(entry.key.phase) && entry.seconds > 0)
        by_stack[{entry.key.stack, entry.key.role}] +=
            entry.seconds / static_cast<float>(profile.ranks.size());
    }
  }
  for (const auto& [key, seconds] : by_stack)
    finding.profile.stacks.push_back({key.first, key.second, seconds});
}

}  // namespace trainprof::analysis
