#include "probe/rank_activity.hpp"

#include <pthread.h>
#include <trainprof/trainprof.h>

#include "probe/events.hpp"
#include "probe/names.hpp"
#include "probe/spin_lock.hpp"
#include "probe/steps.hpp"
#include "probe/thread_ring.hpp"

namespace trainprof::probe {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

constinit SpinLock adding_channel;

wire::ThreadSlot* own_slot() {
  ThreadRing& ring = own_ring();
  return has_slot(ring) ? ring.slot : nullptr;
}

wire::Channel* channel_at(std::uint32_t index) {
  if (!is_connected() || index >= connection.region.header().channels_used.load(relaxed))
    return nullptr;
  return &connection.region.channel(index);
}

}  // namespace

void publish_phase() {
  wire::ThreadSlot* slot = is_connected() ? own_slot() : nullptr;
  if (slot == nullptr) return;
  const Phase phase = phase_clock.current();
  slot->phase.store(phase == Phase::other ? 0 : 1 + static_cast<std::uint32_t>(phase), relaxed);
  beat(*slot);
  // Other threads load data and wait for collectives too.
  if (phase >= Phase::forward && phase <= Phase::optimizer)
    slot->trainer.store(pthread_self(), relaxed);
}

void correct_phase(Phase phase, std::int64_t begin_ns, std::int64_t end_ns) {
  wire::Header& header = connection.region.header();
  const std::uint32_t count = header.correction_count.load(relaxed);
  wire::PhaseCorrection& correction = header.corrections[count % header.corrections.size()];
  correction.begin_ns.store(begin_ns, relaxed);
  correction.end_ns.store(end_ns, relaxed);
  correction.phase.store(phase, relaxed);
  header.correction_count.store(count + 1, std::memory_order_release);
}

void publish_training_thread() {
  if (wire::ThreadSlot* slot = own_slot()) slot->trainer.store(pthread_self(), relaxed);
}

// It does not connect: a timer may be around the code that sets the rank's variables.
std::int64_t begin_timer(const char* name) {
  if (is_connected()) connection.region.open_timers(intern(name).id).fetch_add(1, relaxed);
  return now_ns();
}

std::int64_t end_timer(const char* name, std::int64_t begin_ns) {
  const std::int64_t end_ns = record_timer(name, begin_ns);
  if (!is_connected()) return end_ns;
  wire::OpenTimers& open = connection.region.open_timers(intern(name).id);
  for (std::uint16_t count = open.load(relaxed);
       count > 0 && !open.compare_exchange_weak(count, count - 1, relaxed);) {
  }
  return end_ns;
}

int find_channel(const char* group, const char* members, int kind, int peer, int is_on_device) {
  if (!connected()) return -1;
  const wire::NameId group_id = intern(group).id;
  const wire::NameId members_id = members == nullptr ? wire::no_name : intern(members).id;
  const auto wanted = static_cast<wire::ChannelKind>(kind);
  int found = -1;
  adding_channel.with([&] {
    std::atomic<std::uint32_t>& used = connection.region.header().channels_used;
    std::uint32_t index = 0;
    for (; index < used.load(); ++index) {
      const wire::Channel& each = connection.region.channel(index);
      if (each.group == group_id && each.members == members_id && each.kind == wanted &&
          each.peer == peer) {
        found = static_cast<int>(index);
        return;
      }
    }
    if (group_id == wire::no_name || index >= connection.region.layout.channels()) return;
    wire::Channel& added = connection.region.channel(index);
    added.group = group_id;
    added.members = members_id;
    added.peer = peer;
    added.kind = wanted;
    added.is_on_device = is_on_device != 0;
    used.store(index + 1);
    found = static_cast<int>(index);
  });
  return found;
}

std::uint64_t enter_call(int channel, const char* name) {
  const auto index = static_cast<std::uint32_t>(channel);
  wire::Channel* counted = channel_at(index);
  if (counted == nullptr) return 0;
  const std::uint64_t number = counted->entered.fetch_add(1, relaxed) + 1;
  counted->calls[number % counted->calls.size()] = intern(name).id;
  if (wire::ThreadSlot* slot = own_slot()) beat(*slot);
  return wire::Ticket::of(index, number).word;
}

void show_call(std::uint64_t ticket, int state) {
  const wire::Ticket call{ticket};
  wire::Channel* counted = channel_at(call.channel());
  wire::ThreadSlot* slot = counted == nullptr ? nullptr : own_slot();
  if (slot == nullptr) return;
  if (state == TRAINPROF_CALL_DONE && counted->left.load(relaxed) < call.number())
    counted->left.store(call.number(), relaxed);
  slot->waiting.store(state == TRAINPROF_CALL_AWAITED  ? ticket
                      : state == TRAINPROF_CALL_FAILED ? ticket | wire::Ticket::failed
                                                       : 0,
                      relaxed);
}

void forget_channels() { adding_channel.clear_after_fork(); }

}  // namespace trainprof::probe
