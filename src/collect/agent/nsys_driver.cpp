#include "agent/nsys_driver.hpp"

namespace trainprof::agent {

void NsysDriver::start_now(model::StreamId id) {
  collector_.start(id);
  capture_ = id;
  state_ = State::collecting;
}

std::optional<NsysDriver::Outcome> NsysDriver::advance(model::StreamId id, bool is_wanted,
                                                       bool has_ended) {
  if (state_ == State::idle || capture_ != id) {
    if (has_ended) done_.insert(id);
    if (is_done(id) || !is_wanted || state_ != State::idle) return std::nullopt;
    capture_ = id;
    state_ = State::starting;
    call_ = std::async(std::launch::async, [start = collector_.start, id] {
      start(id);
      return std::map<pid_t, std::uint64_t>{};
    });
  } else if (state_ == State::collecting && has_ended) {
    state_ = State::stopping;
    call_ = std::async(std::launch::async, collector_.stop);
  }
  if (!call_.valid() || call_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return std::nullopt;

  Outcome outcome;
  try {
    outcome.events = call_.get();
  } catch (const std::exception& error) {
    outcome.failure = error.what();
  }
  state_ = state_ == State::starting && !outcome.failure ? State::collecting : State::idle;
  if (state_ == State::idle) done_.insert(id);
  return outcome;
}

void NsysDriver::wait() const {
  if (call_.valid()) call_.wait();
}

}  // namespace trainprof::agent
