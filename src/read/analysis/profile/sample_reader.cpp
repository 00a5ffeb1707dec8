#include "analysis/profile/sample_reader.hpp"

#include "base/clock.hpp"
#include "model/awaited_samples.hpp"

namespace trainprof::analysis {
namespace {

// More than a block holds of either, which is how far one can be ahead of the other.
constexpr std::size_t max_pending_samples = 1 << 18;
constexpr std::size_t max_step_ends = 1 << 18;

}  // namespace

void SampleReader::on_step(const model::StepPart& part) {
  if (!part.is_on_device) assembler_.add(part, std::bind_front(&SampleReader::add_step, this));
}

void SampleReader::add_step(const model::Step& step) {
  if (ends_.size() == max_step_ends) ends_.pop_front();
  ends_.push_back({step.end_ns, step.number});
  latest_step_ = step.number;
  if (!pending_.empty()) release(max_pending_samples);
}

void SampleReader::on_samples(const model::SampleBatch& batch) {
  found_ += batch.samples.size();
  taken_ = std::max(taken_, batch.taken);
  torn_ = std::max(torn_, batch.torn);
  model::StackCopier copier(batch.stacks, stacks_);
  model::AwaitedSamples awaited(batch.stacks);
  for (std::span rest(batch.samples); !rest.empty();) {
    const auto moment = rest.first(static_cast<std::size_t>(
        std::ranges::find_if(rest,
                             [&](const auto& each) { return each.time_ns != rest[0].time_ns; }) -
        rest.begin()));
    rest = rest.subspan(moment.size());
    const std::span<const std::size_t> holders = awaited.find(moment);
    for (std::size_t index = 0; index < moment.size(); ++index) {
      const model::StackSample& sample = moment[index];
      if (sample.stack == model::empty_stack) continue;
      const double seconds = base::to_seconds(sample.weight_ns);
      const bool holds = std::ranges::binary_search(holders, index);
      pending_.push_back(
          {.key = {copier.copy(sample.stack), sample.phase, sample.role, sample.state},
           .time_ns = sample.time_ns,
           .thread_seconds = seconds,
           .seconds = holds ? seconds / static_cast<double>(holders.size()) : 0});
    }
  }
  for (const model::PhaseCorrection& correction : batch.corrections) {
    auto sample =
        std::ranges::lower_bound(pending_, correction.begin_ns, {}, &PlacedSample::time_ns);
    for (; sample != pending_.end() && sample->time_ns <= correction.end_ns; ++sample) {
      if (correction.replaces(static_cast<model::Phase>(sample->key.phase)))
        sample->key.phase = correction.phase;
    }
  }
  release(max_pending_samples);
}

void SampleReader::release(std::size_t kept) {
  for (; !pending_.empty(); pending_.pop_front()) {
    PlacedSample& sample = pending_.front();
    while (!ends_.empty() && ends_.front().time_ns < sample.time_ns) ends_.pop_front();
    // Its phase may be corrected until the samples have passed its step's end.
    const bool is_settled = !ends_.empty() && ends_.front().time_ns < pending_.back().time_ns;
    if (!is_settled && pending_.size() <= kept) return;
    const std::uint64_t step = ends_.empty() ? latest_step_ + 1 : ends_.front().number;
    if (step <= std::max<std::uint64_t>(last_step_, 1)) sample.step = step;
    // Evaluating and saving are the same outside the steps. Compiling is part of starting.
    const auto phase = static_cast<model::Phase>(sample.key.phase);
    const bool is_own_use = model::is_side_phase(phase) && phase != model::compile;
    if (step <= 1 && !is_own_use) sample.key.phase = startup_phase;
    if (!sample.step && !is_own_use && !is_running_) sample.key.phase = shutdown_phase;
    visit_(sample);
  }
}

void SampleReader::finish() {
  assembler_.finish(std::bind_front(&SampleReader::add_step, this));
  release(0);
}

void SampleReader::count(RankProfile& profile) const {
  profile.samples = found_;
  profile.torn = torn_;
  profile.lost = taken_ - std::min(taken_, found_);
}

}  // namespace trainprof::analysis
