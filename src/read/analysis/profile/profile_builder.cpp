#include "analysis/profile/profile_builder.hpp"

#include <algorithm>

#include "model/line_finder.hpp"

namespace trainprof::analysis {
namespace {

constexpr std::size_t max_entries_of_job = 1'000'000;
constexpr std::size_t least_entries_of_rank = 200;

void join_equal_keys(std::vector<ProfileEntry>& entries) {
  std::ranges::stable_sort(entries, {}, &ProfileEntry::key);
  std::vector<ProfileEntry> joined;
  for (const ProfileEntry& entry : entries) {
    if (joined.empty() || joined.back().key != entry.key) joined.push_back({entry.key});
    joined.back().count += entry.count;
    joined.back().thread_seconds += entry.thread_seconds;
    joined.back().seconds += entry.seconds;
  }
  entries = std::move(joined);
  entries.shrink_to_fit();
}

}  // namespace

ProfileBuilder::ProfileBuilder(const model::Process& process)
    : steps_(std::max<std::uint64_t>(process.last_step, 1) - 1),
      reader_(process, stacks_, [this](const PlacedSample& sample) {
        Sum& sum = sums_[sample.key];
        ++sum.count;
        sum.thread_seconds += sample.thread_seconds;
        sum.seconds += sample.seconds;
        if (sample.key.phase < startup_phase) squares_ += sample.seconds * sample.thread_seconds;
      }) {}

ProcessProfile ProfileBuilder::finish(int rank, std::size_t rank_count) {
  reader_.finish();
  RankProfile profile{.rank = rank, .steps = steps_, .squares = squares_};
  reader_.count(profile);
  std::vector<ProfileEntry>& entries = profile.entries;
  for (const auto& [key, sum] : sums_) {
    entries.push_back(
        {key, sum.count, static_cast<float>(sum.thread_seconds), static_cast<float>(sum.seconds)});
  }
  const std::size_t kept = std::max(max_entries_of_job / rank_count, least_entries_of_rank);
  if (entries.size() > kept) {
    std::ranges::sort(entries, std::greater{}, [](const ProfileEntry& entry) {
      return std::tuple(entry.seconds + entry.thread_seconds, entry.key);
    });
    model::LineFinder finder(stacks_);
    for (ProfileEntry& entry : std::span(entries).subspan(kept))
      entry.key.stack = finder.find(entry.key.stack);
  }
  join_equal_keys(entries);
  return {std::move(stacks_), std::move(profile)};
}

void add_to_profile(Profile& job, const ProcessProfile& process) {
  const RankProfile& more = process.profile;
  if (more.samples + more.torn + more.lost == 0) return;
  auto rank = std::ranges::lower_bound(job.ranks, more.rank, {}, &RankProfile::rank);
  if (rank == job.ranks.end() || rank->rank != more.rank)
    rank = job.ranks.insert(rank, RankProfile{.rank = more.rank});
  rank->steps += more.steps;
  rank->squares += more.squares;
  rank->samples += more.samples;
  rank->torn += more.torn;
  rank->lost += more.lost;
  model::StackCopier copier(process.stacks, job.stacks);
  for (const ProfileEntry& entry : more.entries)
    rank->entries.emplace_back(entry).key.stack = copier.copy(entry.key.stack);
  join_equal_keys(rank->entries);
}

}  // namespace trainprof::analysis
