#include "analysis/gpu_ranges.hpp"

#include <queue>

namespace trainprof::analysis {
namespace {

// A name's share is the growth of the running totals while it is open, so a launch costs the same
// however deep it lies.
class OpenRanges {
 public:
  void open(const RangeRecord& range) {
    if (range.name >= names_.size()) names_.resize(std::size_t{range.name} + 1);
    Name& name = names_[range.name];
    if (name.depth++ == 0) {
      name.events -= events_;
      name.total_ns -= total_ns_;
    }
    ends_.emplace(range.end_ns, range.name);
  }

  void close_until(std::int64_t time_ns) {
    for (; !ends_.empty() && ends_.top().first <= time_ns; ends_.pop()) {
      Name& name = names_[ends_.top().second];
      if (--name.depth > 0) continue;
      name.events += events_;
      name.total_ns += total_ns_;
    }
  }

  void add(const LaunchedWork& work) {
    events_ += work.events;
    total_ns_ += work.total_ns;
  }

  std::vector<RangeOnGpu> totals(const GpuRecords& records) const {
    std::vector<RangeOnGpu> found;
    for (std::size_t id = 0; id < names_.size(); ++id) {
      if (names_[id].events == 0) continue;
      found.push_back(
          {records.name(static_cast<model::NameId>(id)), names_[id].events, names_[id].total_ns});
    }
    return found;
  }

 private:
  struct Name {
    std::uint64_t depth = 0;
    std::uint64_t events = 0;
    std::int64_t total_ns = 0;
  };
  using End = std::pair<std::int64_t, model::NameId>;

  std::vector<Name> names_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
  std::uint64_t events_ = 0;
  std::int64_t total_ns_ = 0;
};

}  // namespace

std::vector<RangeOnGpu> ranges_on_gpu(GpuRecords& records, SortedSpool<LaunchedWork>& work) {
  OpenRanges open;
  auto ranges = records.ranges.read();
  for (auto launches = work.read(); launches; open.close_until(INT64_MAX)) {
    for (const std::uint32_t thread = launches->thread; launches && launches->thread == thread;
         launches.advance()) {
      for (; ranges && ranges->key() <= launches->key(); ranges.advance()) {
        if (ranges->thread == thread && ranges->end_ns > launches->launched_ns) open.open(*ranges);
      }
      open.close_until(launches->launched_ns);
      open.add(*launches);
    }
  }
  std::vector<RangeOnGpu> totals = open.totals(records);
  std::ranges::sort(totals, [](const RangeOnGpu& a, const RangeOnGpu& b) {
    return std::tie(b.total_ns, a.name) < std::tie(a.total_ns, b.name);
  });
  return totals;
}

}  // namespace trainprof::analysis
