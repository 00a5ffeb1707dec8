#include "agent/rank_activity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <thread>
#include "base/clock.hpp"
#include "base/processes.hpp"
#include "base/text.hpp"
#include "wire/records.hpp"

namespace trainprof::agent {
namespace {

constexpr std::size_t max_names_shown = 16;
constexpr std::size_t max_name_columns = 100;

std::string text_of(const RegionReader& reader, wire::NameId id) {
  const auto name = reader.name(id);
  return name ? name->text.substr(0, wire::max_name_bytes) : "";
}

// The threads that have trained, or all if none has. A prefetching thread's phase is not the
// rank's, nor is the collective of a thread that saves a checkpoint.
void for_each_training_thread(const wire::Region& region, const auto& visit) {
  const std::span slots(&region.slot(0), slots_used(region));
  const auto has_trained = [](const wire::ThreadSlot& slot) { return slot.trainer.load() != 0; };
  const bool has_any = std::ranges::any_of(slots, has_trained);
  for (const wire::ThreadSlot& slot : slots) {
    if (!has_any || has_trained(slot)) visit(slot);
  }
}

model::Channel read_channel(const RegionReader& reader, const wire::Channel& shared) {
  constexpr std::array kinds{model::collective_kind, model::send_kind, model::receive_kind};
  model::Channel channel{.group = text_of(reader, shared.group),
                         .kind = kinds[static_cast<std::size_t>(shared.kind) % kinds.size()],
                         .is_on_device = shared.is_on_device != 0,
                         .entered = shared.entered.load(),
                         .left = shared.left.load()};
  if (const wire::NameId id = shared.members; id != wire::no_name)
    channel.members = text_of(reader, id);
  if (const int peer = shared.peer; peer >= 0) channel.peer = peer;
  // Messages all have one name.
  const std::uint64_t kept = channel.kind == model::collective_kind ? shared.calls.size() : 0;
  for (std::uint64_t age = std::min(channel.entered, kept); age-- > 0;) {
    const wire::NameId id = shared.calls[(channel.entered - age) % shared.calls.size()];
    channel.latest.push_back(base::shortened(text_of(reader, id), max_name_columns));
  }
  return channel;
}

std::vector<std::string> open_timers(const RegionReader& reader) {
  std::vector<std::string> names;
  const std::uint32_t last =
      std::min(reader.header().names_used.load(), reader.region().layout.names() - 1);
  for (std::uint32_t id = 1; id <= last && names.size() < max_names_shown; ++id) {
    if (reader.region().open_timers(static_cast<wire::NameId>(id)).load() > 0)
      names.push_back(text_of(reader, static_cast<wire::NameId>(id)));
  }
  return names;
}

}  // namespace

model::Activity read_activity(const RegionReader& reader) {
  const wire::Region& region = reader.region();
  model::Activity activity{.timers = open_timers(reader),
                           .ranges = reader.open_ranges(max_names_shown)};
  const std::uint32_t used =
      std::min(reader.header().channels_used.load(), region.layout.channels());
  for (std::uint32_t index = 0; index < used; ++index)
    activity.channels.push_back(read_channel(reader, region.channel(index)));

  for_each_training_thread(region, [&](const wire::ThreadSlot& slot) {
    const wire::Ticket call{slot.waiting.load()};
    if (call.channel() >= used) return;
    model::Channel& channel = activity.channels[call.channel()];
    (call.has_failed() ? channel.failed : channel.awaited) = call.number();
  });
  sampler::TrainingState state;
  read_training_state(region, state);
  if (state.phase != model::other) activity.phase = model::phase_names[state.phase];
  return activity;
}

void read_training_state(const wire::Region& region, sampler::TrainingState& state) {
  // If one thread is in backward and autograd's is waiting, the wait is what matters.
  std::uint32_t phase = 0;
  state.trainers.clear();
  for_each_training_thread(region, [&](const wire::ThreadSlot& slot) {
    phase = std::max(phase, slot.phase.load());
    if (const std::uint64_t id = slot.trainer.load()) state.trainers.push_back(id);
  });
  state.phase = phase - 1 < model::other ? static_cast<model::Phase>(phase - 1) : model::other;
  const auto& corrections = region.header().corrections;
  const std::uint32_t count = region.header().correction_count.load();
  // The oldest may be being overwritten.
  const auto unseen = std::min<std::uint32_t>(count - std::exchange(state.corrections_seen, count),
                                              corrections.size() - 1);
  for (std::uint32_t number = count - unseen; number != count; ++number) {
    const wire::PhaseCorrection& each = corrections[number % corrections.size()];
    state.corrections.push_back(
        {std::clamp<std::int64_t>(each.begin_ns, 0, model::max_ns),
         std::clamp<std::int64_t>(each.end_ns, 0, model::max_ns),
         static_cast<model::Phase>(std::min<std::uint32_t>(each.phase, model::other))});
  }
  state.step = region.header().step.load();
  state.is_leaving = region.header().leaving_ns.load() != 0;
  state.python_minor = region.header().python_minor;
}

void add_end_facts(const model::Activity& activity, model::Facts& facts) {
  if (activity.phase) facts.emplace(model::end_phase_fact, *activity.phase);
  if (const auto call = current_call(activity)) facts.emplace(model::end_call_fact, *call);
  if (!activity.timers.empty()) facts.emplace(model::end_timer_fact, activity.timers.back());
}

void add_tail_facts(const wire::Header& header, model::Facts& facts) {
  static_assert(std::tuple_size_v<decltype(header.tail_ns)> == model::side_phases.size());
  for (std::size_t index = 0; index < model::side_phases.size(); ++index) {
    const std::int64_t ns = header.tail_ns[index].load();
    if (ns <= 0 || ns > model::max_ns) continue;
    facts[fmt::format("tail.{}_seconds", model::phase_names[model::side_phases[index]])] =
        fmt::format("{:.6f}", base::to_seconds(ns));
  }
}

namespace {

constexpr auto stack_timeout = std::chrono::milliseconds(1500);
constexpr long max_readers = 4;  // of one process

model::Activity add_stacks(ActivitySnapshot snapshot) {
  const auto stat = base::stat_process(snapshot.python.pid);
  snapshot.activity.is_stopped = stat && stat->is_stopped;
  if (snapshot.python.minor != 0) read_python_stacks(snapshot.python, snapshot.activity);
  return std::move(snapshot.activity);
}

// Uses a detached thread, since reading a process that is stuck in a driver can block.
std::future<model::Activity> add_stacks_async(const ActivitySnapshot& snapshot) {
  if (!snapshot.readers || snapshot.readers.use_count() > 2 * max_readers) return {};
  std::promise<model::Activity> promise;
  std::future<model::Activity> answer = promise.get_future();
  try {
    std::thread([snapshot = snapshot, promise = std::move(promise)]() mutable {
      promise.set_value(add_stacks(std::move(snapshot)));
    }).detach();
  } catch (const std::system_error&) {
    return {};
  }
  return answer;
}

}  // namespace

std::map<int, model::Activity> read_stacks(std::map<int, ActivitySnapshot> snapshots) {
  const auto deadline = std::chrono::steady_clock::now() + stack_timeout;
  std::map<int, std::future<model::Activity>> answers;
  for (const auto& [rank, snapshot] : snapshots) answers[rank] = add_stacks_async(snapshot);
  std::map<int, model::Activity> activities;
  for (auto& [rank, answer] : answers) {
    if (answer.valid() && answer.wait_until(deadline) == std::future_status::ready) {
      activities[rank] = answer.get();
      continue;
    }
    ActivitySnapshot& snapshot = snapshots.at(rank);
    if (snapshot.python.minor != 0)
      snapshot.activity.no_stack = "its memory could not be read in time";
    activities[rank] = std::move(snapshot.activity);
  }
  return activities;
}

}  // namespace trainprof::agent
