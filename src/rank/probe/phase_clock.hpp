// Splits one thread's time among nested phases, so that no moment counts twice.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "wire/records.hpp"

namespace trainprof::probe {

using model::Phase;

struct PhaseTotals {
  std::array<std::int64_t, model::phases.size()> ns{};

  std::int64_t& operator[](Phase phase) { return ns[phase]; }

  friend PhaseTotals operator+(PhaseTotals left, const PhaseTotals& right) {
    for (std::size_t phase = 0; phase < left.ns.size(); ++phase) left.ns[phase] += right.ns[phase];
    return left;
  }

  friend PhaseTotals operator-(PhaseTotals left, const PhaseTotals& right) {
    for (std::size_t phase = 0; phase < left.ns.size(); ++phase) left.ns[phase] -= right.ns[phase];
    return left;
  }
};

// Gives `claimant` what forward and other have gained since `before`. Eval takes data too, and
// generate what had been taken for eval.
inline void claim_for(Phase claimant, PhaseTotals& totals, const PhaseTotals& before) {
  for (const Phase phase :
       {Phase::forward, Phase::other, claimant == Phase::eval ? Phase::data : Phase::eval}) {
    totals[claimant] += totals[phase] - before.ns[phase];
    totals[phase] = before.ns[phase];
  }
}

class PhaseClock {
 public:
  void begin(Phase phase, std::int64_t now_ns) {
    advance(now_ns);
    if (!has_trained_ && (phase == Phase::backward || phase == Phase::optimizer)) {
      has_trained_ = true;
      totals_ = totals_ + set_aside_;
    }
    const Phase outer = current();
    if (depth_ < stack_.size()) stack_[depth_] = outer_wins(outer, phase) ? outer : phase;
    ++depth_;
  }

  // Returns the phase that the time counted towards.
  Phase end(std::int64_t now_ns) {
    advance(now_ns);
    const Phase ended = current();
    if (depth_ > 0) --depth_;
    if (ended == Phase::eval || ended == Phase::generate || ended == Phase::data ||
        ended == Phase::forward)
      since_last_pass_ns_ = 0;
    return ended;
  }

  bool is_inside(Phase phase) const {
    const auto* top = stack_.begin() + std::min(depth_, stack_.size());
    return phase == base_ || std::find(stack_.begin(), top, phase) != top;
  }

  Phase current() const {
    return depth_ == 0 ? base_ : stack_[std::min(depth_, stack_.size()) - 1];
  }

  const PhaseTotals& totals(std::int64_t now_ns) {
    advance(now_ns);
    return totals_;
  }

  // An evaluation that no call encloses is recognised only once it is under way. It then takes the
  // time in data, forward and other since the last mark, and lies beneath later phases until it
  // ends. Until the thread has trained, its batches may be the job's steps, so their time becomes
  // eval only once it does. A decoding loop is claimed for generate in the same way.
  void mark(std::int64_t now_ns) {
    at_mark_ = totals(now_ns);
    mark_ns_ = now_ns;
    since_last_pass_ns_ = 0;
  }

  // An evaluation cannot claim the time of an earlier step.
  void begin_step(std::int64_t now_ns) {
    mark(now_ns);
    set_aside_ = {};
  }

  // Returns the time of the mark.
  std::int64_t begin_evaluation(std::int64_t now_ns, Phase claimant = Phase::eval) {
    advance(now_ns);
    claimant_ = claimant;
    if (has_trained_) {
      claim_for(claimant, totals_, at_mark_);
      base_ = claimant;
    }
    return mark_ns_;
  }

  // What came after its last batch or pass was no part of it. Returns how long that was.
  std::int64_t end_evaluation(std::int64_t now_ns) {
    advance(now_ns);
    const std::int64_t after_ns = since_last_pass_ns_;
    PhaseTotals claimed = totals_;
    if (base_ == Phase::other) claim_for(claimant_, claimed, at_mark_);
    claimed[claimant_] -= after_ns;
    claimed[Phase::other] += after_ns;
    if (base_ == Phase::other) {
      set_aside_ = set_aside_ + claimed - totals_;
    } else {
      totals_ = claimed;
    }
    claimant_ = Phase::other;
    mark(now_ns);
    base_ = Phase::other;
    return after_ns;
  }

  // Returns the change that earlier evaluations make to the totals when the thread first trains. If
  // it has not yet, they then make none.
  PhaseTotals take_set_aside() { return std::exchange(set_aside_, {}); }

  Phase claimant() const { return claimant_; }
  bool is_evaluating() const { return claimant_ != Phase::other; }
  bool has_trained() const { return has_trained_; }
  // The latest time that any call has been given.
  std::int64_t last_ns() const { return last_ns_; }

  // Gives up to `limit_ns` of the time that counted as backward to another phase.
  std::int64_t reassign_backward(Phase to, std::int64_t ns, std::int64_t limit_ns) {
    ns = std::clamp<std::int64_t>(ns, 0, limit_ns);
    totals_[Phase::backward] -= ns;
    totals_[to] += ns;
    return ns;
  }

 private:
  // The innermost phase wins, except where it is only the outer one's way of doing its work: a
  // transform called by the data loader, a forward pass recomputed during backward, or the batches
  // of an evaluation. Waiting always shows, so that the rank that holds up the others can be told.
  static constexpr bool outer_wins(Phase outer, Phase inner) {
    if (outer == Phase::comm_wait) return true;
    if (inner == Phase::comm_wait || inner == Phase::compile) return false;
    if (outer == Phase::compile) return true;
    if (model::is_side_phase(outer)) return !model::is_side_phase(inner);
    if (outer == Phase::data) return inner != Phase::generate;
    return outer == Phase::backward && inner == Phase::forward;
  }

  void advance(std::int64_t now_ns) {
    if (now_ns <= last_ns_) return;
    totals_[current()] += now_ns - last_ns_;
    if (depth_ == 0) since_last_pass_ns_ += now_ns - last_ns_;
    last_ns_ = now_ns;
  }

  std::array<Phase, 64> stack_{};
  std::size_t depth_ = 0;
  std::int64_t last_ns_ = 0;
  PhaseTotals totals_;
  Phase base_ = Phase::other;
  Phase claimant_ = Phase::other;  // of the evaluation under way
  bool has_trained_ = false;
  PhaseTotals set_aside_;  // the change that evaluations before it had make to the totals
  PhaseTotals at_mark_;
  std::int64_t mark_ns_ = 0;
  std::int64_t since_last_pass_ns_ = 0;  // or since the mark, outside any call
};

}  // namespace trainprof::probe
