// Records one connected process, from its arrival to its last block.
#pragma once

#include "agent/arrivals.hpp"
#include "agent/block_store.hpp"
#include "agent/process_watch.hpp"
#include "agent/ring_drainer.hpp"

namespace trainprof::agent {

class ProcessRecorder {
 public:
  // `inherited` is trainprof's own environment. Throws Error if the process cannot be recorded.
  ProcessRecorder(Arrival arrival, std::uint32_t number, const model::Variables& inherited,
                  BlockStore& store);

  // Takes what is in the rings, and returns how many words that was. Detail goes to the capture,
  // if one is set.
  std::uint64_t drain();

  // Stores whatever has changed since the last call.
  void flush();

  // The process stops writing detail at once; what it wrote until then ends the earlier capture.
  void switch_detail(bool is_on) const;
  void set_capture(std::optional<model::StreamId> capture);

  const ProcessWatch& watch() const { return watch_; }
  void mark_ended(std::int64_t now_ns, model::ExitStatus exit);

  // Stores the last block.
  model::Process finish();

  // With the events that are not yet in a block.
  model::Process describe() const;
  const model::Process& process() const { return process_; }

 private:
  void read_header();

  BlockStore& store_;
  RegionReader reader_;
  ProcessWatch watch_;
  RingDrainer drainer_;
  model::Identity launcher_identity_;
  model::Process process_;
  model::Process flushed_;

  std::optional<model::StreamId> capture_;
  std::uint64_t dropped_detail_seen_ = 0;
  recording::PayloadBuilder telemetry_;
  recording::PayloadBuilder detail_;
};

}  // namespace trainprof::agent
