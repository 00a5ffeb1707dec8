#include "sampler/rank_samples.hpp"

#include <utility>

namespace trainprof::sampler {

void RankSamples::add(const model::StackTable& stacks, std::span<const model::StackSample> samples,
                      std::uint64_t torn) {
  // What is not taken in time must still fit a block. The rest counts as lost.
  constexpr std::size_t max_held_bytes = 3 << 20;
  constexpr std::size_t entry_bytes = 12;
  const std::lock_guard lock(mutex_);
  batch_.taken += samples.size();
  batch_.torn += torn;
  if (held_bytes_ > max_held_bytes) return;
  if (!copier_) copier_.emplace(stacks, batch_.stacks);
  const std::size_t known_stacks = batch_.stacks.size();
  auto function = static_cast<model::FunctionId>(batch_.stacks.function_count());
  for (const model::StackSample& sample : samples)
    batch_.samples.emplace_back(sample).stack = copier_->copy(sample.stack);
  held_bytes_ += entry_bytes * (samples.size() + batch_.stacks.size() - known_stacks);
  for (; function < batch_.stacks.function_count(); ++function) {
    const auto& [file, name] = batch_.stacks.function(function);
    held_bytes_ += entry_bytes + file.size() + name.size();
  }
}

void RankSamples::add(const model::PhaseCorrection& correction) {
  const std::lock_guard lock(mutex_);
  batch_.corrections.push_back(correction);
}

void RankSamples::add(const model::HostReading& reading) {
  const std::lock_guard lock(mutex_);
  batch_.host.push_back(reading);
}

void RankSamples::add(const model::SampleBatch& earlier) {
  const std::lock_guard lock(mutex_);
  batch_.append(earlier);
}

void RankSamples::forget_stacks() {
  const std::lock_guard lock(mutex_);
  copier_.reset();
}

void RankSamples::set_present_line(model::Frame line) {
  const std::lock_guard lock(mutex_);
  present_line_ = std::move(line);
}

void RankSamples::set_note(std::string note) {
  const std::lock_guard lock(mutex_);
  note_ = std::move(note);
}

model::SampleBatch RankSamples::take() {
  const std::lock_guard lock(mutex_);
  copier_.reset();
  held_bytes_ = 0;
  return std::exchange(batch_, {.taken = batch_.taken, .torn = batch_.torn});
}

std::uint64_t RankSamples::taken() const {
  const std::lock_guard lock(mutex_);
  return batch_.taken;
}

std::optional<model::Frame> RankSamples::present_line() const {
  const std::lock_guard lock(mutex_);
  return present_line_;
}

std::optional<std::string> RankSamples::take_note() {
  const std::lock_guard lock(mutex_);
  return std::exchange(note_, {});
}

}  // namespace trainprof::sampler
