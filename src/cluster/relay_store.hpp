// The leader's copy of the steps of nodes whose own folders are elsewhere. It is written on a
// thread of its own, under names that the leader chooses.
#pragma once

#include <atomic>

#include "base/worker.hpp"
#include "cluster/live_view.hpp"
#include "recording/block.hpp"
#include "recording/run_paths.hpp"

namespace trainprof::cluster {

class RelayStore {
 public:
  explicit RelayStore(recording::RunPaths run) : run_(std::move(run)) {}

  void store(NodeId node, model::Job job);
  void store(NodeId node, const ProcessNews& news);
  bool is_behind() const { return queued_bytes_ > max_queued_bytes; }

  // Waits for the disk. Returns why something could not be written, if so.
  std::optional<std::string> finish();

 private:
  static constexpr std::size_t max_queued_bytes = 64 << 20;

  void post(NodeId node, std::function<void(const recording::RunPaths&)> write);

  const recording::RunPaths run_;
  std::atomic<std::size_t> queued_bytes_ = 0;
  // Used by the worker alone.
  recording::BlockPacker packer_;
  std::optional<std::string> failure_;
  base::Worker worker_;
};

}  // namespace trainprof::cluster
