// The memory that one process shares with the agent. It starts as zeros and is sparse: a page
// costs nothing until it is written.
//
//   Header | ThreadSlot... | Channel... | open timers | NameEntry... | name text | rings
//
// A ring holds 64-bit words and has one writer, whose release store of `head` commits a record.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace trainprof::wire {

using Word = std::uint64_t;
using NameId = std::uint16_t;

// The id of every name that did not fit the table. As a domain, it is the default domain.
inline constexpr NameId no_name = 0;
inline constexpr std::size_t max_name_bytes = 1024;
inline constexpr std::size_t max_kernel_name_bytes = 32768;  // a cut one cannot be demangled
inline constexpr std::size_t max_open_ranges = 512;

// The region's file begins with this many unused bytes, of which the probe makes a guard page.
inline constexpr std::size_t guard_bytes = 64 << 10;  // a whole number of pages on any machine

// Counts of words since the start; they never wrap.
struct RingPositions {
  alignas(64) std::atomic<std::uint64_t> head;  // written by the probe
  alignas(64) std::atomic<std::uint64_t> tail;  // written by the agent
};

// Time that was shown as one phase, and has turned out to be of another.
struct PhaseCorrection {
  std::atomic<std::int64_t> begin_ns;
  std::atomic<std::int64_t> end_ns;
  std::atomic<std::uint32_t> phase;
};

struct Header {
  // Written by the agent. A process takes part in every capture until told otherwise, and the agent
  // decides what of that is stored.
  alignas(64) std::atomic<std::uint64_t> excluded;  // a bit for each selection of ranks
  std::atomic<std::uint64_t> identified_as;         // 1 + the `named_rank` that these two reflect
  std::atomic<std::int32_t> rank;                   // negative if unknown
  std::atomic<std::int32_t> world_size;

  alignas(64) std::atomic<std::uint64_t> dropped_detail;
  std::atomic<std::uint64_t> dropped_telemetry;
  std::atomic<std::uint64_t> named_rank;  // rank << 32 | world size; 0 until the program says
  std::atomic<std::int64_t> leaving_ns;   // when shutdown began
  std::atomic<std::uint32_t> exit_code;   // 1 + the argument of exit(); 0 before it
  std::atomic<std::uint32_t> slots_used;
  std::atomic<std::uint32_t> names_used;
  std::atomic<std::uint32_t> name_bytes_used;
  std::atomic<std::uint32_t> dropped_in;  // the capture of the latest dropped detail

  // How far the process has come, so that the agent knows when a window is over.
  std::atomic<std::uint32_t> step;  // 0 during the first
  std::atomic<std::uint32_t> triggers_ended;
  std::atomic<std::uint32_t> is_in_trigger;
  std::atomic<std::uint32_t> torch_capture;  // the latest that it entered
  // The first (16 bits) and last (16) of the captures whose GPU records CUPTI may still hold.
  std::atomic<std::uint32_t> unflushed;

  std::atomic<std::uint32_t> channels_used;

  // The training thread's time in each of model::side_phases since its last step ended.
  std::array<std::atomic<std::int64_t>, 4> tail_ns;

  RingPositions steps;
  std::uint32_t python_minor;  // of its version, or 0 in any other program; set before the hello

  std::atomic<std::uint32_t> correction_count;
  std::array<PhaseCorrection, 5> corrections;  // number N is at N modulo the size
};

// A range is recorded only when it ends, so the open ranges of a hung or killed thread are read
// from here.
struct OpenRange {
  std::int64_t begin_ns;  // 0 if it began outside a capture; it then has no name either
  std::uint32_t domain;   // tells the stacks of domains apart
  NameId name;
  bool ends_step;
  bool is_trigger;
};

enum class ChannelKind : std::uint8_t { collective, send, receive };

// Counts calls that other ranks must answer in the same order: a group's collectives, or the
// messages to or from one peer in it. All but the counts and `calls` is set before it is in use.
struct Channel {
  std::atomic<std::uint64_t> entered;
  std::atomic<std::uint64_t> left;  // the highest number that has been waited for to its end
  std::array<NameId, 16> calls;     // call N is at N modulo the size
  NameId group;
  NameId members;     // as model::parse_members reads them; no_name if unknown
  std::int32_t peer;  // a rank of the job; negative for any, and for collectives
  ChannelKind kind;
  std::uint8_t is_on_device;  // the host need not wait for its calls
};

// One call: 1 + its channel (15 bits), whether it raised an error (1), and its number (48).
struct Ticket {
  static constexpr Word failed = Word{1} << 48;

  Word word = 0;

  static constexpr Ticket of(std::uint32_t channel, std::uint64_t number) {
    return {Word{channel + 1} << 49 | (number & (failed - 1))};
  }
  // Beyond every channel if there is no call.
  constexpr std::uint32_t channel() const { return static_cast<std::uint32_t>(word >> 49) - 1; }
  constexpr std::uint64_t number() const { return word & (failed - 1); }
  constexpr bool has_failed() const { return (word & failed) != 0; }
};

struct ThreadSlot {
  RingPositions ring;
  alignas(64) std::atomic<std::uint32_t> owned;
  std::atomic<std::uint32_t> depth;
  std::atomic<std::uint32_t> beats;    // a heartbeat: changes with each event
  std::atomic<std::uint32_t> phase;    // 1 + its trainprof_phase, or 0
  std::atomic<Word> waiting;           // the Ticket that it is blocked in, or has failed in
  std::atomic<std::uint64_t> trainer;  // its pthread_t, once it has trained
  std::array<OpenRange, max_open_ranges> open;
};

// Complete before any record refers to it, and never changed.
struct NameEntry {
  std::uint32_t offset;
  std::uint16_t length;
  NameId domain;
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);
static_assert(sizeof(Header) == 448 && sizeof(OpenRange) == 16 && sizeof(NameEntry) == 8);
static_assert(sizeof(Channel) == 64);

// For each name, how many timers are running under it.
using OpenTimers = std::atomic<std::uint16_t>;

struct RingPlace {
  std::size_t offset;   // bytes from the region's start
  std::uint64_t words;  // a power of two
};

// Where each part lies. Every size is halved `shrink` times, to fit a process's resource limits.
struct Layout {
  static constexpr std::uint32_t max_shrink = 10;
  static constexpr std::uint32_t max_slots = 4096;
  static constexpr std::uint32_t max_names = 65536;

  std::uint32_t shrink = 0;

  constexpr std::uint32_t slots() const { return max_slots >> shrink; }
  constexpr std::uint32_t channels() const { return 1024U >> shrink; }
  constexpr std::uint32_t names() const { return max_names >> shrink; }
  constexpr std::uint32_t name_bytes() const { return (4U << 20) >> shrink; }

  constexpr std::size_t slots_offset() const { return sizeof(Header); }
  constexpr std::size_t channels_offset() const {
    return slots_offset() + slots() * sizeof(ThreadSlot);
  }
  constexpr std::size_t timers_offset() const {
    return channels_offset() + channels() * sizeof(Channel);
  }
  constexpr std::size_t names_offset() const {
    return timers_offset() + names() * sizeof(OpenTimers);
  }
  constexpr std::size_t text_offset() const { return names_offset() + names() * sizeof(NameEntry); }
  constexpr std::size_t rings_offset() const { return text_offset() + name_bytes(); }
  constexpr RingPlace step_ring() const { return {rings_offset(), (1U << 20) >> shrink}; }

  // Threads take the lowest free slot, so the few busy threads of a usual job get the large rings.
  constexpr RingPlace thread_ring(std::uint32_t slot) const {
    struct Tier {
      std::uint32_t count;
      std::uint64_t words;
    };
    RingPlace place{rings_offset() + step_ring().words * sizeof(Word), 0};
    for (const Tier tier : {Tier{8, 1U << 21}, Tier{248, 1U << 17}, Tier{max_slots, 1U << 14}}) {
      place.words = tier.words >> shrink;
      place.offset += (slot < tier.count ? slot : tier.count) * place.words * sizeof(Word);
      if (slot < tier.count) break;
      slot -= tier.count;
    }
    return place;
  }

  constexpr std::size_t size() const { return thread_ring(slots()).offset; }
};

// Typed access to a mapping of at least the part before the rings.
struct Region {
  std::byte* base = nullptr;
  Layout layout;

  template <typename T>
  T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(base + offset);
  }
  Header& header() const { return *at<Header>(0); }
  ThreadSlot& slot(std::uint32_t index) const {
    return at<ThreadSlot>(layout.slots_offset())[index];
  }
  Channel& channel(std::uint32_t index) const {
    return at<Channel>(layout.channels_offset())[index];
  }
  OpenTimers& open_timers(NameId id) const { return at<OpenTimers>(layout.timers_offset())[id]; }
  NameEntry& name(NameId id) const { return at<NameEntry>(layout.names_offset())[id]; }
  char* text() const { return at<char>(layout.text_offset()); }
};

}  // namespace trainprof::wire
