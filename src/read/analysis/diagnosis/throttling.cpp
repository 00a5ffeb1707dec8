// Finds throttled GPUs in NVML's samples. Throttling becomes the cause of a straggler that it
// explains, and otherwise a finding of its own.
#include <fmt/format.h>

#include "analysis/diagnosis/rule_helpers.hpp"
#include "analysis/diagnosis/rules.hpp"
#include "analysis/result.hpp"

namespace trainprof::analysis {
namespace {

// A GPU whose clock is lowered by heat or a power limit.
struct ThrottledClock {
  const RankResult* rank = nullptr;
  ThrottleReason reason{};        // the most frequent
  std::optional<StepSpan> steps;  // from the first such sample to the last
  double share = 0;               // of all samples
  double share_within = 0;        // of those from the first such to the last
  // Medians, in MHz.
  std::optional<double> clock;
  std::optional<double> usual_clock;  // its own at other times, or else unthrottled peers'
  std::optional<double> peers_clock;  // throttled or not

  // How much slower it runs than at `other_clock`, as a share.
  std::optional<double> loss_against(std::optional<double> other_clock) const {
    if (!clock || !(other_clock > 0)) return std::nullopt;
    return std::max(0.0, 1 - *clock / *other_clock);
  }
  // The hardware then skips cycles, which the clock that NVML gives need not show.
  bool is_by_hardware() const { return reason.name.starts_with("hw_"); }
};

constexpr std::size_t min_samples = 5;
constexpr double min_share_of_samples = 0.05;
constexpr double min_loss = 0.05;
// Healthy GPUs under one power limit differ by several percent.
constexpr double min_loss_to_setting = 0.15;

constexpr std::uint64_t bit_of(std::string_view name) {
  return std::ranges::find(throttle_reasons, name, &ThrottleReason::name)->bit;
}
constexpr std::uint64_t idle_bit = bit_of("idle");
constexpr std::uint64_t setting_bits = bit_of("sw_power_cap") | bit_of("application_clocks");
constexpr std::uint64_t fault_bits = [] {
  std::uint64_t bits = 0;
  for (const ThrottleReason& reason : throttle_reasons) bits |= reason.is_fault ? reason.bit : 0;
  return bits;
}();

using ClockSamples = std::span<const ClockSample>;

std::optional<double> median_clock(ClockSamples samples, const auto& is_wanted) {
  std::vector<double> clocks;
  for (const ClockSample& sample : samples) {
    if (sample.megahertz && (sample.reasons & idle_bit) == 0 && is_wanted(sample))
      clocks.push_back(*sample.megahertz);
  }
  return clocks.size() < min_samples ? std::nullopt : std::optional(median_of(std::move(clocks)));
}

// A clock of each rank that has it.
class PeerClocks {
 public:
  void add(std::optional<double> clock) {
    if (clock) sorted_.insert(std::ranges::upper_bound(sorted_, *clock), *clock);
  }
  // The median of the others, for the rank that added `own`.
  std::optional<double> beside(std::optional<double> own) const {
    const std::size_t count = sorted_.size() - (own ? 1 : 0);
    if (count == 0) return std::nullopt;
    return sorted_[count / 2 + (own && *own <= sorted_[count / 2] ? 1 : 0)];
  }

 private:
  std::vector<double> sorted_;
};

template <typename Clock>
struct Clocks {
  Clock busy;
  Clock without_fault;
  Clock under_setting;
};
using OwnClocks = Clocks<std::optional<double>>;

OwnClocks clocks_in(ClockSamples samples) {
  return {median_clock(samples, [](const ClockSample&) { return true; }),
          median_clock(samples, [](const auto& each) { return (each.reasons & fault_bits) == 0; }),
          median_clock(samples, [](const auto& each) {
            return (each.reasons & setting_bits) != 0 && (each.reasons & fault_bits) == 0;
          })};
}

// The general hw_slowdown comes with the bit that says why, which is later in the list.
ThrottleReason most_frequent(ClockSamples held, std::uint64_t bits) {
  ThrottleReason found{};
  std::ptrdiff_t most = 0;
  for (const ThrottleReason& reason : throttle_reasons) {
    const auto count = std::ranges::count_if(
        held, [&](const ClockSample& sample) { return (sample.reasons & reason.bit & bits) != 0; });
    if (count >= most && count > 0) std::tie(found, most) = std::pair(reason, count);
  }
  return found;
}

// Of the samples that have one of `bits` and, if it is given, a clock below `limit`.
std::optional<ThrottledClock> throttled_by(ClockSamples samples, std::uint64_t bits,
                                           std::optional<double> limit) {
  const auto is_held = [&](const ClockSample& sample) {
    return (sample.reasons & bits) != 0 && (sample.reasons & idle_bit) == 0 &&
           (!limit || sample.megahertz.value_or(INFINITY) < *limit);
  };
  std::vector<ClockSample> held;
  std::ranges::copy_if(samples, std::back_inserter(held), is_held);
  const auto count = static_cast<double>(held.size());
  if (held.size() < min_samples ||
      count < min_share_of_samples * static_cast<double>(samples.size()))
    return std::nullopt;
  const auto within = std::ranges::find_if(samples.rbegin(), samples.rend(), is_held).base() -
                      std::ranges::find_if(samples, is_held);
  ThrottledClock found{.reason = most_frequent(held, bits),
                       .share = count / static_cast<double>(samples.size()),
                       .share_within = count / static_cast<double>(within),
                       .clock = median_clock(held, is_held)};
  if (held.front().step) found.steps = {*held.front().step, *held.back().step};
  return found;
}

std::optional<ThrottledClock> judge(ClockSamples samples, const OwnClocks& own,
                                    const Clocks<PeerClocks>& peers) {
  if (std::optional<ThrottledClock> held = throttled_by(samples, fault_bits, std::nullopt)) {
    held->usual_clock = own.without_fault ? own.without_fault : peers.without_fault.beside({});
    if (held->is_by_hardware() || held->loss_against(held->usual_clock).value_or(1) >= min_loss)
      return held;
  }
  // Every GPU slows down to keep to its power limit while it computes. So a busier one is compared
  // with the others' clocks while they too are at the limit.
  std::optional<double> usual = peers.under_setting.beside(own.under_setting);
  if (!usual) usual = peers.without_fault.beside(own.without_fault);
  // A rank's clock varies with its kernels, so its low samples alone prove nothing.
  if (!usual || own.under_setting.value_or(INFINITY) >= (1 - min_loss_to_setting) * *usual)
    return std::nullopt;
  std::optional<ThrottledClock> held =
      throttled_by(samples, setting_bits, (1 - min_loss_to_setting) * *usual);
  if (held) held->usual_clock = usual;
  return held;
}

// By rank.
std::vector<ThrottledClock> find_throttled_clocks(const AttemptResult& attempt) {
  std::map<std::pair<std::optional<model::Stage>, std::string>, Clocks<PeerClocks>> by_kind;
  std::vector<std::tuple<const RankResult*, OwnClocks, const Clocks<PeerClocks>*>> sampled;
  for (const RankResult& rank : attempt.ranks) {
    const ReadingHistory* history = history_of(rank);
    if (history == nullptr || history->clocks.size() < min_samples) continue;
    const std::string name = model::find_fact(rank.facts, model::gpu_name_fact).value_or("");
    Clocks<PeerClocks>& peers = by_kind[{attempt.layout.stage(rank.rank), name}];
    const OwnClocks own = clocks_in(history->clocks);
    peers.busy.add(own.busy);
    peers.without_fault.add(own.without_fault);
    peers.under_setting.add(own.under_setting);
    sampled.emplace_back(&rank, own, &peers);
  }
  std::vector<ThrottledClock> found;
  for (const auto& [rank, own, peers] : sampled) {
    std::optional<ThrottledClock> held = judge(history_of(*rank)->clocks, own, *peers);
    if (!held) continue;
    held->rank = rank;
    held->peers_clock = peers->busy.beside(own.busy);
    found.push_back(*held);
  }
  return found;
}

// Of a straggler's excess, and of its steps.
constexpr double min_share_explained = 0.5;

using ThrottledClocks = std::vector<ThrottledClock>;

const ThrottledClock* throttled_clock_of(const ThrottledClocks& all, int rank) {
  const auto found = std::ranges::lower_bound(
      all, rank, {}, [](const ThrottledClock& held) { return held.rank->rank; });
  return found != all.end() && found->rank->rank == rank ? &*found : nullptr;
}

double weight_of(const ThrottledClock& held) {
  return held.share * (1 + held.loss_against(held.usual_clock).value_or(0));
}

std::optional<double> hottest(const ThrottledClock& held) {
  const std::optional<Stats>& temperature = held.rank->readings[model::Gauge::temperature];
  return temperature ? std::optional(temperature->max) : std::nullopt;
}

// "(hw_thermal, up to 91 C): 1200 MHz against 1980"
std::string symptoms(const ThrottledClock& held) {
  const std::optional<double> celsius = hottest(held);
  std::string text = fmt::format("({}{})", held.reason.name,
                                 celsius && held.reason.name.ends_with("thermal")
                                     ? fmt::format(", up to {:.0f} C", *celsius)
                                     : "");
  if (held.loss_against(held.usual_clock) > 0.01)
    text += fmt::format(": {:.0f} MHz against {:.0f}", *held.clock, *held.usual_clock);
  return text;
}

std::string advice_on(const ThrottleReason& reason) {
  if (reason.name.ends_with("thermal"))
    return "Have the fans and the airflow checked, or run on other GPUs.";
  if (reason.is_fault)
    return "Have the power supply and the cooling checked, or run on other GPUs.";
  return "Compare the power limit and clock settings with the other GPUs': nvidia-smi -q -d "
         "POWER,CLOCK.";
}

void add_evidence(const ThrottledClock& held, Finding& finding) {
  finding.advice = advice_on(held.reason);
  finding.evidence.insert(finding.evidence.end(),
                          {{"reason", std::string(held.reason.name)},
                           {"throttled_share", held.share},
                           {"clock_mhz", evidence_value(held.clock)},
                           {"usual_clock_mhz", evidence_value(held.usual_clock)},
                           {"max_celsius", evidence_value(hottest(held))}});
}

// How much slower the straggler is than its peers, as a share.
double loss_of(const Finding& straggler) {
  const auto* own = evidence_in<double>(straggler, "own_seconds");
  const auto* usual = evidence_in<double>(straggler, "usual_seconds");
  return own != nullptr && usual != nullptr && *own > 0 ? 1 - *usual / *own
                                                        : straggler.lost_share.value_or(1);
}

bool explains(const ThrottledClock& held, const Finding& straggler, bool is_every_gpu_held) {
  if (held.steps && straggler.steps) {
    const auto [first, last] = *straggler.steps;
    const double common = static_cast<double>(std::min(last, held.steps->last)) -
                          static_cast<double>(std::max(first, held.steps->first)) + 1;
    if (common < min_share_explained * static_cast<double>(last - first + 1)) return false;
  }
  if (held.is_by_hardware() && !is_every_gpu_held) return true;
  const std::optional<double> loss =
      held.loss_against(held.peers_clock ? held.peers_clock : held.usual_clock);
  return loss.value_or(0) * held.share_within >= min_share_explained * loss_of(straggler);
}

// Makes throttling the straggler's cause if it explains it, and then removes its ranks from `all`.
void explain(const AttemptResult& attempt, const WhatIf& what_if, bool is_every_gpu_held,
             Finding& straggler, ThrottledClocks& all) {
  const std::array<Cause, 5> not_of_gpu{model::data, Cause::gc, Cause::host, Cause::tokens,
                                        Cause::inputs};
  if (std::ranges::count(not_of_gpu, straggler.cause.value_or(model::other)) > 0) return;
  const ThrottledClock* worst = nullptr;
  for (const int rank : straggler.ranks) {
    const ThrottledClock* held = throttled_clock_of(all, rank);
    if (held == nullptr || !explains(*held, straggler, is_every_gpu_held)) return;
    if (worst == nullptr || weight_of(*held) > weight_of(*worst)) worst = held;
  }
  if (worst == nullptr) return;
  const bool is_one = straggler.ranks.size() == 1;
  straggler.cause = Cause::throttling;
  straggler.message = {
      fmt::format("{} {} slow{} because {} throttled {}.",
                  BlamedRanks(attempt, straggler.ranks).name_by_host(), is_one ? "is" : "are",
                  straggler.steps ? during_steps(what_if, *straggler.steps) : "",
                  is_one ? "its GPU is" : "their GPUs are", symptoms(*worst)),
      fmt::format("That costs {} of training time.", percent(straggler.lost_share.value_or(0)))};
  add_evidence(*worst, straggler);
  std::erase_if(all, [&](const ThrottledClock& held) {
    return std::ranges::binary_search(straggler.ranks, held.rank->rank);
  });
}

// An estimate: the time in which the GPU is busy is taken to follow its clock.
std::optional<double> remove_cost(WhatIf& what_if, const ThrottledClocks& all) {
  const StepTable& table = what_if.table();
  std::vector<std::tuple<std::size_t, StepSpan, float>> gains;
  for (std::size_t rank_index = 0; rank_index < table.ranks.size(); ++rank_index) {
    const ThrottledClock* held = throttled_clock_of(all, table.ranks[rank_index].rank);
    const double loss = held != nullptr ? held->loss_against(held->usual_clock).value_or(0) : 0;
    if (loss <= 0.01 || !held->steps) continue;
    const double busy =
        held->rank->readings[model::Gauge::utilization].value_or(Stats{.mean = 1}).mean;
    gains.emplace_back(rank_index, *held->steps,
                       loss * held->share_within * std::clamp(busy, 0.0, 1.0));
  }
  if (gains.empty() || what_if.rows().size() < min_steps_to_judge) return std::nullopt;
  return what_if.remove([&](std::size_t row, std::span<Cell> cells) {
    const std::uint64_t step = table.sampling.step_at(row);
    for (const auto& [rank_index, steps, gain] : gains) {
      if (step >= steps.first && step <= steps.last)
        cells[rank_index].take(std::nullopt,
                               gain * (cells[rank_index].work - cells[rank_index].in(model::data)));
    }
  });
}

}  // namespace

std::optional<Finding> find_throttling(AttemptResult& attempt, WhatIf& what_if) {
  ThrottledClocks all = find_throttled_clocks(attempt);
  const bool is_every_gpu_held = all.size() > 1 && all.size() == attempt.ranks.size();
  for (Finding& finding : attempt.findings) {
    if (finding.kind == FindingKind::straggler)
      explain(attempt, what_if, is_every_gpu_held, finding, all);
  }
  if (all.empty()) return std::nullopt;

  const ThrottledClock worst = std::ranges::max(all, {}, weight_of);
  Finding finding{.kind = FindingKind::throttling,
                  .cause = Cause::external(std::string(worst.reason.name)),
                  .lost_share = remove_cost(what_if, all),
                  .steps = worst.steps};
  for (const ThrottledClock& held : all) finding.ranks.push_back(held.rank->rank);
  const bool is_one = all.size() == 1;
  finding.message = {fmt::format("{} {} throttled in {}{} of the samples {}.",
                                 BlamedRanks(attempt, finding.ranks).name_by_host(),
                                 is_one ? "has a GPU that is" : "have GPUs that are",
                                 is_one ? "" : "up to ", percent(worst.share), symptoms(worst)),
                     finding.lost_share
                         ? fmt::format("By the clocks, that costs {} of training time.",
                                       percent(*finding.lost_share))
                         : "The run does not show what that costs."};
  add_evidence(worst, finding);
  return finding;
}

}  // namespace trainprof::analysis
