// Compresses payloads and hands them to the disk, keeping detail within its limit.
#pragma once

#include "recording/block.hpp"
#include "recording/disk_writer.hpp"
#include "recording/payload.hpp"

namespace trainprof::agent {

using TelemetryTap = std::function<void(const model::Process&, std::vector<model::StepPart>)>;

class BlockStore {
 public:
  using Diversion =
      std::function<void(model::Process&, recording::PayloadBuilder&, model::StreamId)>;

  BlockStore(recording::DiskWriter& writer, std::uint64_t max_detail_bytes, TelemetryTap tap = {})
      : writer_(writer), tap_(std::move(tap)), max_detail_bytes_(max_detail_bytes) {}

  // From now on, store() gives detail to `diversion`, and only write() puts it on disk.
  void divert_detail(Diversion diversion) { diversion_ = std::move(diversion); }

  // Both empty `payload`, and add its events to the process's tally.
  void store(recording::PayloadBuilder& payload, model::Process& process, model::StreamId stream);
  void write(recording::PayloadBuilder& payload, model::Process& process, model::StreamId stream);

  // The size at which a payload is to be stored.
  std::size_t payload_bytes() const;

  // True a tenth before the limit, which leaves room for what is still in the rings.
  bool is_detail_nearly_full() const { return detail_bytes_ >= max_detail_bytes_ / 10 * 9; }

 private:
  recording::DiskWriter& writer_;
  TelemetryTap tap_;
  Diversion diversion_;
  recording::BlockPacker packer_;
  std::uint64_t max_detail_bytes_;
  std::uint64_t detail_bytes_ = 0;  // offered, so it can pass the limit
};

}  // namespace trainprof::agent
