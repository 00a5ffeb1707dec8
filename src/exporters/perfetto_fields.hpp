// The numbers of the fields that we write, from Perfetto's perfetto_trace.proto.
#pragma once

#include <cstdint>

namespace trainprof::exporters::perfetto {

// NOLINTBEGIN(performance-enum-size): protozero requires these types.
enum class Trace : std::uint32_t { packet = 1 };

enum class Packet : std::uint32_t {
  clock_snapshot = 6,
  timestamp = 8,
  sequence_id = 10,
  track_event = 11,
  interned_data = 12,
  sequence_flags = 13,
  trace_config = 33,
  compressed_packets = 50,
  track_descriptor = 60,
};
inline constexpr std::uint32_t state_cleared = 1;
inline constexpr std::uint32_t needs_state = 2;

enum class Config : std::uint32_t { unique_session_name = 22 };

enum class Snapshot : std::uint32_t { clocks = 1 };
enum class Clock : std::uint32_t { id = 1, timestamp = 2 };
inline constexpr std::uint32_t real_time_clock = 1;
inline constexpr std::uint32_t boot_time_clock = 6;  // that of packets which name none

enum class Descriptor : std::uint32_t {
  uuid = 1,
  name = 2,
  parent_uuid = 5,
  counter = 8,
  child_ordering = 11,
  sibling_order_rank = 12,
};
inline constexpr std::int32_t explicit_ordering = 3;

enum class TrackEvent : std::uint32_t {
  category_iids = 3,
  debug_annotations = 4,
  type = 9,
  name_iid = 10,
  track_uuid = 11,
  name = 23,
  double_counter_value = 44,
  flow_ids = 47,
  terminating_flow_ids = 48,
};
enum EventType : std::int32_t { slice_begin = 1, slice_end = 2, instant = 3, counter = 4 };

enum class Annotation : std::uint32_t { uint_value = 3, string_value = 6, name = 10 };

enum class Interned : std::uint32_t { event_categories = 1, event_names = 2 };
enum class InternedText : std::uint32_t { iid = 1, name = 2 };
// NOLINTEND(performance-enum-size)

}  // namespace trainprof::exporters::perfetto
