#include "importers/step_finder.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "model/gpu_kernel_names.hpp"

namespace trainprof::importers {
namespace {

using Intervals = std::vector<Interval>;

constexpr std::array<model::Phase, activity_count> phase_of{
    model::comm_wait, model::backward, model::comm_wait, model::data,
    model::backward,  model::forward,  model::optimizer};

// The interpreter's time between two operators of a pass belongs to the pass.
constexpr std::int64_t bridged_gap_ns = base::ns_per_ms;

Intervals united(Intervals intervals) {
  std::ranges::sort(intervals, {}, &Interval::begin_ns);
  Intervals result;
  for (const Interval& next : intervals) {
    if (!result.empty() && next.begin_ns <= result.back().end_ns) {
      result.back().end_ns = std::max(result.back().end_ns, next.end_ns);
    } else if (next.end_ns > next.begin_ns) {
      result.push_back(next);
    }
  }
  return result;
}

// Calls `visit` with each part of `time` that `cover`, which is united, has.
template <typename Visit>
void for_each_overlap(const Intervals& cover, Interval time, Visit visit) {
  for (auto part = std::ranges::upper_bound(cover, time.begin_ns, {}, &Interval::end_ns);
       part != cover.end() && part->begin_ns < time.end_ns; ++part) {
    visit(Interval{std::max(time.begin_ns, part->begin_ns), std::min(time.end_ns, part->end_ns)});
  }
}

Intervals without(const Intervals& whole, const Intervals& taken) {
  Intervals rest;
  for (Interval left : whole) {
    for_each_overlap(taken, left, [&](Interval hole) {
      if (hole.begin_ns > left.begin_ns) rest.push_back({left.begin_ns, hole.begin_ns});
      left.begin_ns = hole.end_ns;
    });
    if (left.end_ns > left.begin_ns) rest.push_back(left);
  }
  return rest;
}

}  // namespace

void StepFinder::add_step(const StepName& name, std::uint32_t thread, Interval time) {
  steps_.push_back({name, thread, time});
}

void StepFinder::add(Activity activity, Interval time) {
  Intervals& intervals = activities_[static_cast<std::size_t>(activity)];
  const bool is_pass = activity == Activity::autograd || activity == Activity::forward;
  if (is_pass && !intervals.empty() && time.begin_ns >= intervals.back().begin_ns &&
      time.begin_ns <= intervals.back().end_ns + bridged_gap_ns) {
    intervals.back().end_ns = std::max(intervals.back().end_ns, time.end_ns);
  } else {
    intervals.push_back(time);
  }
}

// Leaves the outermost ranges of the best source, with numbers that rise.
void StepFinder::choose_steps(std::int64_t from_ns) {
  std::erase_if(steps_, [&](const Step& step) { return step.time.begin_ns < from_ns; });
  std::ranges::sort(steps_, {}, [](const Step& step) {
    return std::tuple(step.name.source, step.time.begin_ns, -step.time.end_ns);
  });
  std::vector<Step> chosen;
  for (Step step : steps_) {
    if (step.name.source != steps_.front().name.source) break;
    if (!chosen.empty() && step.time.end_ns <= chosen.back().time.end_ns) continue;
    const std::uint64_t next = chosen.empty() ? 0 : *chosen.back().name.number + 1;
    step.name.number = std::max(next, step.name.number.value_or(1));
    chosen.push_back(step);
  }
  steps_ = std::move(chosen);
}

void StepFinder::find_blocked_time(const Trace& trace, const NameTable& names) {
  const Intervals waits = united(std::move(gpu_waits_));
  if (waits.empty()) return;
  std::unordered_map<model::NameId, bool> is_communication;
  Intervals communicating;
  Intervals computing;
  trace.gpu_events.for_each_block([&](const std::vector<model::GpuEvent>& events) {
    for (const model::GpuEvent& event : events) {
      if (event.kind != model::GpuKind::kernel) continue;
      const auto [known, is_new] = is_communication.try_emplace(event.name);
      if (is_new) known->second = model::collective_in_name(names.text_of(event.name)).has_value();
      Intervals& kind = known->second ? communicating : computing;
      for_each_overlap(waits, {event.begin_ns, event.end_ns},
                       [&](Interval part) { kind.push_back(part); });
    }
  });
  activities_[static_cast<std::size_t>(Activity::blocked)] =
      without(united(std::move(communicating)), united(std::move(computing)));
}

std::vector<StepFinder::Stretch> StepFinder::stretches() const {
  std::vector<Stretch> found;
  Intervals taken;
  for (std::size_t activity = 0; activity < activity_count; ++activity) {
    for (const Interval& time : without(united(activities_[activity]), taken))
      found.push_back({phase_of[activity], time});
    taken.insert(taken.end(), activities_[activity].begin(), activities_[activity].end());
    taken = united(std::move(taken));
  }
  std::ranges::sort(found, {}, [](const Stretch& stretch) { return stretch.time.begin_ns; });

  std::vector<Stretch> joined;
  for (const Stretch& next : found) {
    if (!joined.empty() && joined.back().phase == next.phase &&
        joined.back().time.end_ns == next.time.begin_ns) {
      joined.back().time.end_ns = next.time.end_ns;
    } else {
      joined.push_back(next);
    }
  }
  return joined;
}

void StepFinder::finish(Trace& trace, NameTable& names) {
  choose_steps(trace.begin_ns);
  if (steps_.empty()) return;
  find_blocked_time(trace, names);
  const std::vector<Stretch> all = stretches();
  for (const Step& step : steps_) {
    model::StepPart part{.source = model::StepSource::range,
                         .has_phases = !all.empty(),
                         .number = *step.name.number,
                         .begin_ns = step.time.begin_ns,
                         .end_ns = step.time.end_ns};
    const auto end_of = [](const Stretch& stretch) { return stretch.time.end_ns; };
    for (auto stretch = std::ranges::upper_bound(all, part.begin_ns, {}, end_of);
         stretch != all.end() && stretch->time.begin_ns < part.end_ns; ++stretch) {
      const model::Span span{model::SpanKind::phase,
                             names.id_of(NameTable::gpu, model::phase_names[stretch->phase]),
                             std::max(part.begin_ns, stretch->time.begin_ns),
                             std::min(part.end_ns, stretch->time.end_ns)};
      part.phase_ns[stretch->phase] += span.end_ns - span.begin_ns;
      trace.spans.add({step.thread, span});
    }
    trace.steps.push_back(part);
  }
}

}  // namespace trainprof::importers
