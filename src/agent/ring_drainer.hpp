// Moves one process's records from its rings into payloads. A ring that holds anything invalid is
// retired, and the others go on.
#pragma once

#include <functional>

#include "agent/region_reader.hpp"
#include "model/capture.hpp"
#include "recording/payload.hpp"
#include "wire/board.hpp"
#include "wire/records.hpp"

namespace trainprof::agent {

struct DrainTarget {
  model::Process& process;
  recording::PayloadBuilder& telemetry;
  // Null for a capture whose detail is not stored. It holds until the next call.
  std::function<recording::PayloadBuilder*(model::StreamId)> detail_for;
  std::size_t payload_bytes;
  std::function<void(recording::PayloadBuilder&)> on_full;
  std::function<void(model::StreamId, model::SavedCapture)> on_saved;
};

class RingDrainer {
 public:
  // Takes what was committed when it began. Returns the number of words.
  std::uint64_t drain(const RegionReader& reader, DrainTarget& target);

 private:
  // The agent's own copy of a ring's state.
  struct Cursor {
    std::uint64_t tail = 0;
    std::uint32_t thread = 0;
    wire::WindowId capture = 0;
    std::int64_t last_range_end_ns = 0;
    bool is_retired = false;
  };
  class Decoder;

  Cursor steps_;
  std::vector<Cursor> threads_;
};

}  // namespace trainprof::agent
