// Starts and stops nsys for one capture after another. Each call of nsys runs on a thread of its
// own, so that the agent goes on draining. Not thread-safe.
#pragma once

#include <future>
#include <set>

#include "agent/capture_plan.hpp"

namespace trainprof::agent {

class NsysDriver {
 public:
  // Of a start or a stop.
  struct Outcome {
    std::map<pid_t, std::uint64_t> events;  // by process, after a stop
    std::optional<std::string> failure;
  };

  explicit NsysDriver(Collector collector) : collector_(std::move(collector)) {}

  // Blocks, and starts no thread. Throws Error.
  void start_now(model::StreamId id);
  // Starts nsys for a capture that `is_wanted`, once it is free, and stops it when that
  // `has_ended`. Gives an outcome once for each of those calls.
  std::optional<Outcome> advance(model::StreamId id, bool is_wanted, bool has_ended);
  // Whether nsys has nothing more to do for the capture.
  bool is_done(model::StreamId id) const { return done_.contains(id); }
  // For the call that is under way, if any.
  void wait() const;

 private:
  enum class State : std::uint8_t { idle, starting, collecting, stopping };

  Collector collector_;
  State state_ = State::idle;
  model::StreamId capture_ = 0;  // that has nsys, unless that is idle
  std::future<std::map<pid_t, std::uint64_t>> call_;
  std::set<model::StreamId> done_;
};

}  // namespace trainprof::agent
