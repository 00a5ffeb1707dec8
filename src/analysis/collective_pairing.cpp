#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "analysis/collective_lanes.hpp"

namespace trainprof::analysis {
namespace {

using Kernels = std::span<const CommKernel* const>;

// Enough pairs to judge by, and the fewest that say anything.
constexpr std::size_t sample_size = 32;
constexpr std::size_t min_sample_size = 3;

// How many collectives apart two ranks' traces may begin.
constexpr std::ptrdiff_t max_shift = 16;

// The members of a collective end this close together, or closer, from one time to the next.
constexpr double max_jitter_ns = 50'000;
constexpr double max_jitter_share = 0.001;

bool agree(std::uint64_t a, std::uint64_t b) {
  return a == b || a == CommKernel::unknown || b == CommKernel::unknown;
}

bool agree(model::CollectiveKind a, model::CollectiveKind b) {
  return a == b || a == model::CollectiveKind::unknown || b == model::CollectiveKind::unknown;
}

// How much the distance between the two ends changes from pair to pair, whatever the clocks say.
class Jitter {
 public:
  void add(const CommKernel& a, const CommKernel& b) {
    const auto distance = static_cast<long double>(a.end_ns - b.end_ns);
    if (last_) changes_.push_back(static_cast<double>(std::abs(distance - *last_)));
    last_ = distance;
  }
  double median_ns() const {
    return changes_.size() + 1 < min_sample_size ? INFINITY : median_of(changes_);
  }

 private:
  std::optional<long double> last_;
  std::vector<double> changes_;
};

class Pairing {
 public:
  Pairing(const Lane& lane, const Lane& other, std::size_t limit)
      : lane_(lane), other_(other), partners_(std::min(limit, lane.kernels.size())) {}

  void by_order() {
    const auto segment_of = [](const CommKernel* kernel) {
      return std::pair(kernel->capture, kernel->step);
    };
    for (std::size_t first = 0; first < partners_.size();) {
      const auto segment = segment_of(lane_.kernels[first]);
      const Kernels ours = std::ranges::equal_range(lane_.kernels, segment, {}, segment_of);
      pair_segment(first, ours, std::ranges::equal_range(other_.kernels, segment, {}, segment_of));
      first += ours.size();
    }
  }

  void by_sequence() {
    const auto is_numbered = [](const Lane& lane, const CommKernel& kernel) {
      return kernel.sequence != CommKernel::unknown && !lane.label().name.empty() &&
             lane.role_of(kernel) == Lane::own;
    };
    if (lane_.label().name.empty()) return;
    std::map<std::pair<model::StreamId, std::uint64_t>, const CommKernel*> numbered;
    for (const CommKernel* kernel : other_.kernels) {
      if (!is_numbered(other_, *kernel)) continue;
      const auto [entry, is_new] =
          numbered.try_emplace({kernel->capture, kernel->sequence}, kernel);
      if (!is_new) entry->second = nullptr;  // a number that repeats tells nothing
    }
    for (std::size_t index = 0; index < partners_.size(); ++index) {
      const CommKernel& kernel = *lane_.kernels[index];
      if (partners_[index] != nullptr || !is_numbered(lane_, kernel)) continue;
      const auto found = numbered.find({kernel.capture, kernel.sequence});
      if (found != numbered.end() && found->second != nullptr && can_pair(kernel, *found->second))
        partners_[index] = std::exchange(found->second, nullptr);
    }
  }

  std::vector<const CommKernel*> take() { return std::move(partners_); }

 private:
  bool can_pair(const CommKernel& a, const CommKernel& b) const {
    using enum model::CollectiveKind;
    if (!agree(a.named_kind, b.named_kind)) return false;
    const Lane::Role ours = lane_.role_of(a);
    const Lane::Role theirs = other_.role_of(b);
    if (ours == Lane::unknown || theirs == Lane::unknown) return true;
    if (ours == Lane::foreign || theirs == Lane::foreign) return ours == theirs;
    const bool may_be_uneven = a.kind == all_to_all || a.kind == gather || a.kind == scatter ||
                               a.kind == all_gather || a.kind == reduce_scatter;
    return agree(a.kind, b.kind) && agree(a.sequence, b.sequence) &&
           (may_be_uneven || agree(a.bytes, b.bytes));
  }

  bool can_pair(Kernels ours, Kernels theirs, std::size_t count) const {
    for (std::size_t index = 0; index < std::min({count, ours.size(), theirs.size()}); ++index) {
      if (!can_pair(*ours[index], *theirs[index])) return false;
    }
    return true;
  }

  static std::pair<Kernels, Kernels> shifted(Kernels ours, Kernels theirs, std::ptrdiff_t shift) {
    const auto skip = [](Kernels kernels, std::ptrdiff_t count) {
      return kernels.subspan(std::clamp<std::ptrdiff_t>(count, 0, std::ssize(kernels)));
    };
    return {skip(ours, shift), skip(theirs, -shift)};
  }

  // Without steps, traces may begin at different collectives. A greater shift must fit far better.
  std::optional<std::ptrdiff_t> best_shift(Kernels ours, Kernels theirs) const {
    std::optional<std::ptrdiff_t> best;
    double least_ns = INFINITY;
    for (std::ptrdiff_t shift = 0; shift <= max_shift; shift = shift > 0 ? -shift : 1 - shift) {
      const auto [a, b] = shifted(ours, theirs, shift);
      if (!can_pair(a, b, sample_size)) continue;
      Jitter jitter;
      for (std::size_t index = 0; index < std::min({sample_size, a.size(), b.size()}); ++index)
        jitter.add(*a[index], *b[index]);
      const double jitter_ns = jitter.median_ns();
      const bool is_plain = shift == 0 && ours.size() == theirs.size();
      if (!is_plain && (jitter_ns >= least_ns / 4 || jitter_ns > max_jitter_ns)) continue;
      best = shift;
      least_ns = jitter_ns;
    }
    return best;
  }

  void pair_segment(std::size_t first, Kernels ours, Kernels theirs) {
    const auto has_unknown = [](const Lane& lane, Kernels kernels) {
      return std::ranges::any_of(
          kernels, [&](const CommKernel* each) { return lane.role_of(*each) == Lane::unknown; });
    };
    // Other groups' kernels matter only as landmarks for those of unknown group.
    const bool is_own_enough = (lane_.has_foreign || other_.has_foreign) &&
                               !has_unknown(lane_, ours) && !has_unknown(other_, theirs);
    std::vector<const CommKernel*> our_own;
    std::vector<const CommKernel*> their_own;
    if (is_own_enough) {
      ours = own_of(lane_, ours, our_own);
      theirs = own_of(other_, theirs, their_own);
    }
    if (ours.empty() || theirs.empty()) return;
    if (ours.front()->step == CommKernel::unknown) {
      const std::optional<std::ptrdiff_t> shift = best_shift(ours, theirs);
      if (!shift) return;
      std::tie(ours, theirs) = shifted(ours, theirs, *shift);
    } else if (ours.size() != theirs.size()) {
      return;
    }
    if (!can_pair(ours, theirs, partners_.size() - first)) return;
    for (std::size_t at = first, index = 0;
         at < partners_.size() && index < std::min(ours.size(), theirs.size()); ++at) {
      if (lane_.kernels[at] == ours[index]) partners_[at] = theirs[index++];
    }
  }

  static Kernels own_of(const Lane& lane, Kernels kernels, std::vector<const CommKernel*>& into) {
    std::ranges::copy_if(kernels, std::back_inserter(into),
                         [&](const CommKernel* each) { return lane.role_of(*each) == Lane::own; });
    return into;
  }

  const Lane& lane_;
  const Lane& other_;
  std::vector<const CommKernel*> partners_;
};

}  // namespace

std::vector<const CommKernel*> pair_up(const Lane& lane, const Lane& other, std::size_t limit) {
  Pairing pairing(lane, other, limit);
  pairing.by_order();
  pairing.by_sequence();
  return pairing.take();
}

bool is_in_lockstep(const Lane& lane, const Lane& other) {
  const std::vector<const CommKernel*> partners = pair_up(lane, other, 8 * sample_size);
  Jitter jitter;
  std::vector<double> transfers_ns;
  for (std::size_t index = 0; index < partners.size(); ++index) {
    const CommKernel& kernel = *lane.kernels[index];
    if (partners[index] == nullptr || lane.role_of(kernel) == Lane::foreign) continue;
    jitter.add(kernel, *partners[index]);
    transfers_ns.push_back(
        static_cast<double>(std::min(kernel.duration_ns, partners[index]->duration_ns)));
  }
  return !transfers_ns.empty() &&
         jitter.median_ns() <= std::max(max_jitter_ns, max_jitter_share * median_of(transfers_ns));
}

}  // namespace trainprof::analysis
