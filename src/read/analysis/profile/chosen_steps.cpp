#include "analysis/profile/chosen_steps.hpp"

#include "analysis/diagnosis/rule_helpers.hpp"

namespace trainprof::analysis {
namespace {

// Each is read again, so in a large job only those with most time in the finding's phases are.
constexpr std::size_t max_faulty_ranks = 32;
constexpr std::size_t max_usual_ranks = 8;

bool may_have_line(const Finding& finding) {
  using enum FindingKind;
  constexpr std::array kinds_without{slow_link, throttling, memory_growth, host_memory_growth};
  constexpr std::array causes_without{Cause::tokens,     Cause::inputs,   Cause::gpu_compute,
                                      Cause::throttling, Cause::transfer, Cause::cpu_contention};
  return finding.steps && !model::is_failure(finding.kind) &&
         std::ranges::count(kinds_without, finding.kind) == 0 &&
         std::ranges::none_of(causes_without,
                              [&](Cause::Known cause) { return finding.cause == cause; });
}

model::PhaseSet phases_of(const Finding& finding) {
  if (finding.kind == FindingKind::exposed_comm) return model::bit_of(model::comm_wait);
  if (finding.cause == Cause::worker_startup) return model::bit_of(model::data);
  model::PhaseSet working = 0;
  for (const model::Phase phase : working_phases) {
    if (finding.cause == phase) return model::bit_of(phase);
    working |= model::bit_of(phase);
  }
  return finding.cause == model::comm_wait ? model::bit_of(model::comm_wait) : working;
}

// A loss that all ranks and steps have would otherwise get the line of one that only some have.
void leave_out(const Finding& other, ChosenSteps& chosen) {
  const auto is_blamed = [&](const ChosenSteps::Part& part) {
    return other.ranks.empty() || std::ranges::binary_search(other.ranks, part.rank);
  };
  if (other.marked_steps.empty()) {
    if (!std::ranges::all_of(chosen.parts, is_blamed)) std::erase_if(chosen.parts, is_blamed);
    return;
  }
  for (ChosenSteps::Part& part : chosen.parts) {
    if (is_blamed(part) && !part.steps.listed)
      part.steps = {part.steps.span, other.marked_steps, true};
  }
}

class StepChooser {
 public:
  StepChooser(const Finding& finding, const StepTable& table)
      : finding_(finding),
        table_(table),
        all_{table.sampling.first_step, UINT64_MAX},
        faulty_{{std::max(finding.steps->first, all_.first), finding.steps->last}},
        chosen_{.phases = phases_of(finding)} {
    const std::vector<std::uint64_t>& marked = finding.marked_steps;
    if (marked.empty()) return;
    faulty_.listed = marked;
    // Of a long job the table has only some steps, and the list only the first.
    if (marked.size() == max_marked_steps) {
      all_.last = marked.back();
      chosen_.steps_per_chosen = static_cast<double>(faulty_.span.last - marked.front() + 1) /
                                 static_cast<double>(marked.back() - marked.front() + 1);
    }
  }

  ChosenSteps choose() {
    using enum FindingKind;
    const FindingKind kind = finding_.kind;
    // A wait for an earlier save is in no phase.
    if (finding_.cause == model::checkpoint && faulty_.listed && !has_time(model::checkpoint))
      chosen_.phases = model::bit_of(model::other);
    const bool is_in_turn = kind == moving_straggler || kind == gc_pause || kind == unexplained;
    const std::vector<const RankSteps*> blamed = blamed_ranks();
    if (is_in_turn && split_by_time(blamed)) return chosen_;
    if (kind == slowdown && !faulty_.listed) skip_healthy_start();
    for (const RankSteps* rank : blamed)
      chosen_.parts.push_back({rank->rank, Side::faulty, faulty_});
    const std::string* with = evidence_in<std::string>(finding_, "compared_with");
    const bool has_peers =
        (kind == straggler && (with == nullptr || *with != "own_past")) || kind == stage_imbalance;
    if (has_peers) add_peers(blamed);
    if (chosen_.baseline == Baseline::none && !is_in_turn) add_other_steps(blamed);
    return chosen_;
  }

 private:
  bool is_blamed(const RankSteps& rank) const {
    return finding_.ranks.empty() || std::ranges::binary_search(finding_.ranks, rank.rank);
  }

  double seconds_in(const StepTimes& times) const {
    if (finding_.cause == Cause::gc) return times.gc;
    double seconds = 0;
    for (const model::PhaseInfo& phase : model::phases) {
      if ((chosen_.phases & model::bit_of(phase.value)) != 0) seconds += times.phases[phase.value];
    }
    return seconds;
  }

  bool has_time(model::Phase phase) const {
    double own = 0;
    for (const RankSteps& rank : table_.ranks) {
      double seconds = 0;
      for (const StepTimes& times : rank.rows)
        seconds += times.is_recorded() ? times.phases[phase] : 0;
      own = std::max(own, seconds);
    }
    return own * static_cast<double>(table_.sampling.stride) >=
           finding_.lost_seconds.value_or(0) / 4;
  }

  std::vector<const RankSteps*> blamed_ranks() const {
    std::vector<std::pair<double, const RankSteps*>> by_time;
    for (const RankSteps& rank : table_.ranks) {
      if (!is_blamed(rank)) continue;
      double& seconds = by_time.emplace_back(0, &rank).first;
      for (std::size_t row = 0; row < rank.rows.size() && table_.ranks.size() > max_faulty_ranks;
           ++row) {
        if (rank.rows[row].is_recorded() && faulty_.has(table_.sampling.step_at(row)))
          seconds += seconds_in(rank.rows[row]);
      }
    }
    std::ranges::stable_sort(by_time, std::greater{}, [](const auto& each) { return each.first; });
    by_time.resize(std::min(by_time.size(), max_faulty_ranks));
    std::vector<const RankSteps*> ranks;
    ranks.reserve(by_time.size());
    for (const auto& [seconds, rank] : by_time) ranks.push_back(rank);
    return ranks;
  }

  // Each rank's slow steps against its others. Slow is halfway from the fast ones to the slowest.
  bool split_by_time(const std::vector<const RankSteps*>& ranks) {
    std::vector<ChosenSteps::Part> parts;
    for (const RankSteps* rank : ranks) {
      std::vector<std::pair<double, std::uint64_t>> steps;
      for (std::size_t row = 0; row < rank->rows.size(); ++row) {
        const std::uint64_t step = table_.sampling.step_at(row);
        if (rank->rows[row].is_recorded()) steps.emplace_back(seconds_in(rank->rows[row]), step);
      }
      if (steps.size() < min_steps_to_judge) continue;
      std::ranges::sort(steps);
      const double fast = steps[steps.size() / 8].first;
      // The size of delay that has a third of the excess, which one long outlier does not move far.
      double excess = 0;
      for (const auto& [seconds, step] : steps) excess += std::max(0.0, seconds - fast);
      auto typical = steps.rbegin() + 1;
      for (double sum = 0;
           typical + 1 != steps.rend() && (sum += typical->first - fast) < excess / 3;)
        ++typical;
      // Pauses that all steps have are not told by their length.
      if (finding_.cause == Cause::gc && typical->first < 2 * fast) return false;
      std::array<std::vector<std::uint64_t>, 2> sides;
      for (const auto& [seconds, step] : steps)
        sides[seconds > (fast + typical->first) / 2 ? 0 : 1].push_back(step);
      for (const Side side : {Side::faulty, Side::usual}) {
        std::vector<std::uint64_t>& listed = sides[static_cast<std::size_t>(side)];
        std::ranges::sort(listed);
        parts.push_back({rank->rank, side, {{all_.first, UINT64_MAX}, std::move(listed)}});
      }
    }
    chosen_.parts = std::move(parts);
    chosen_.baseline = Baseline::other_steps;
    chosen_.steps_per_chosen = static_cast<double>(table_.sampling.stride);
    return true;
  }

  // A rise from the job's start is compared with its own beginning.
  void skip_healthy_start() {
    StepSpan& span = faulty_.span;
    const std::uint64_t healthy =
        std::max<std::uint64_t>(min_steps_to_judge, (span.last - span.first) / 6);
    const bool* is_gradual = evidence_in<bool>(finding_, "gradual");
    if (is_gradual != nullptr && *is_gradual)
      span.first = std::max(span.first, all_.first + healthy);
  }

  void add_peers(const std::vector<const RankSteps*>& blamed) {
    if (blamed.empty()) return;
    std::vector<int> peers;
    for (const bool is_of_same_stage : {true, false}) {
      for (const RankSteps& rank : table_.ranks) {
        if (!is_blamed(rank) && (rank.peer_group == blamed.front()->peer_group) == is_of_same_stage)
          peers.push_back(rank.rank);
      }
      if (!peers.empty()) break;
    }
    const std::size_t count = std::min(peers.size(), max_usual_ranks);
    for (std::size_t index = 0; index < count; ++index) {
      chosen_.parts.push_back({peers[index * peers.size() / count], Side::usual, faulty_});
      chosen_.baseline = Baseline::peers;
    }
  }

  void add_other_steps(const std::vector<const RankSteps*>& blamed) {
    std::size_t others = 0;
    for (std::size_t row = 0; row < table_.sampling.rows; ++row)
      others += faulty_.has(table_.sampling.step_at(row)) ? 0 : 1;
    // A loss that all steps have may be given without the first few, which are warm-up.
    const bool is_of_some_steps = faulty_.listed || finding_.kind == FindingKind::slowdown ||
                                  others > table_.sampling.rows / 5;
    const bool is_whole_phase = std::ranges::any_of(model::side_phases, [&](model::Phase phase) {
      return chosen_.phases == model::bit_of(phase);
    });
    if (others < min_steps_to_judge || !is_of_some_steps || is_whole_phase) return;
    chosen_.baseline = Baseline::other_steps;
    for (const RankSteps* rank : blamed) {
      const auto add = [&](StepChoice steps) {
        chosen_.parts.push_back({rank->rank, Side::usual, std::move(steps)});
      };
      if (faulty_.listed) {
        add({all_, faulty_.listed, true});
      } else {
        add({{all_.first, faulty_.span.first - 1}});
        add({{faulty_.span.last + 1, all_.last}});
      }
    }
  }

  const Finding& finding_;
  const StepTable& table_;
  StepSpan all_;
  StepChoice faulty_;
  ChosenSteps chosen_;
};

}  // namespace

std::optional<ChosenSteps> choose_steps(const Finding& finding, const AttemptResult& attempt) {
  if (!may_have_line(finding)) return std::nullopt;
  ChosenSteps chosen = StepChooser(finding, attempt.steps).choose();
  for (const Finding& other : attempt.findings) {
    if (chosen.baseline == Baseline::none && &other != &finding && may_have_line(other) &&
        phases_of(other) == chosen.phases)
      leave_out(other, chosen);
  }
  return chosen;
}

}  // namespace trainprof::analysis
