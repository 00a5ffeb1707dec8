// Records one connected process, from its connection to its last block.
#pragma once

#include "agent/block_store.hpp"
#include "agent/capture_controller.hpp"
#include "agent/probe_listener.hpp"
#include "agent/process_watch.hpp"
#include "agent/rank_activity.hpp"
#include "agent/ring_drainer.hpp"
#include "sampler/sampler.hpp"

namespace trainprof::agent {

class ProcessRecorder {
 public:
  // `inherited` is trainprof's own environment. Throws Error if the process cannot be recorded.
  ProcessRecorder(NewProcess connected, std::uint32_t number, const model::Variables& inherited,
                  BlockStore& store, CaptureController& controller, sampler::Sampler& sampler);

  void read_header();

  // Reads the header, empties the rings, and returns how many words they held.
  std::uint64_t drain();

  // Stores whatever has changed since the last call. Samples wait until enough have come together,
  // since each block repeats their stacks.
  void flush();
  // Has the next flush store them all.
  void take_samples();

  // Tells the process its rank, and which captures are not for it.
  void send_selections();

  RankProgress progress() const;
  ActivitySnapshot snapshot() const;
  // Adds the first names that the process has used, until `names` has `limit`.
  void add_names(std::set<std::string>& names, std::size_t limit) const;

  // Adds a sample that the agent took of the process's GPU.
  void add_reading(const model::Reading& reading);

  const ProcessWatch& watch() const { return watch_; }
  void mark_ended(std::int64_t now_ns, model::ExitStatus exit);

  // Stores the last block.
  model::Process finish();

  // The process, with tallies that include the events that are not yet in a block.
  model::Process describe() const;
  const model::Process& process() const { return process_; }

 private:
  // A change in any of these is stored even if there are no new events.
  struct StoredState {
    model::Identity identity;
    std::size_t note_count;
    model::Facts facts;
    model::CaptureSpan unflushed;
    std::uint64_t dropped_telemetry;

    bool operator==(const StoredState&) const = default;
  };

  recording::PayloadBuilder* detail_for(model::StreamId capture);
  void flush_detail();
  void store_telemetry();
  void flush_telemetry();
  void count_drops();

  BlockStore& store_;
  CaptureController& controller_;
  RegionReader reader_;
  ProcessWatch watch_;
  RingDrainer drainer_;
  ProgressMonitor monitor_;
  std::shared_ptr<const void> readers_ = std::make_shared<bool>();
  std::shared_ptr<sampler::RankSamples> samples_;
  std::int64_t next_samples_ns_ = 0;
  model::Identity launcher_identity_;
  model::Process process_;
  std::optional<std::uint64_t> named_rank_;
  std::uint64_t excluded_ = 0;
  std::uint32_t sent_revision_ = 0;  // of RankSelections

  std::optional<StoredState> stored_state_;
  bool has_unstored_drops_ = false;  // of detail

  model::StreamId last_gpu_capture_ = 0;  // GPU records may come late, up to this one
  model::StreamId capture_ = 0;           // that `detail_` is for
  std::uint64_t dropped_detail_seen_ = 0;
  recording::PayloadBuilder telemetry_;
  std::vector<model::StepPart> steps_;  // those in `telemetry_`
  recording::PayloadBuilder detail_;
};

}  // namespace trainprof::agent
