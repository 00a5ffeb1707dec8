// The part of CaptureController that keeps its windows equal to those of the job's other nodes.
#include <fmt/format.h>

#include "agent/capture_controller.hpp"
#include "base/clock.hpp"

namespace trainprof::agent {
namespace {

using wire::Opener;
using Stop = SharedWindow::Stop;

// Indexed by Stop.
constexpr std::array shared_stops{model::ClosedBy::none, model::ClosedBy::duration,
                                  model::ClosedBy::stop, model::ClosedBy::start,
                                  model::ClosedBy::age};

Stop as_stop(model::ClosedBy closed_by) {
  const auto* const found = std::ranges::find(shared_stops, closed_by);
  return found == shared_stops.end() ? Stop::none : static_cast<Stop>(found - shared_stops.begin());
}

bool is_planned(Opener opener) { return opener == Opener::launch || opener == Opener::steps; }

bool ends_with_step(wire::StepNumber last) {
  return last != wire::at_once && last != wire::open_end;
}

}  // namespace

SharedWindow CaptureController::as_shared(const TrackedCapture& tracked) const {
  const wire::Window& window = window_of(tracked);
  const model::ClosedBy closed_by = tracked.capture.closed_by;
  SharedWindow shared{
      .id = static_cast<wire::WindowId>(tracked.capture.id),
      .opener = tracked.opener,
      .backend = tracked.backend,
      .trigger = window.trigger,
      .duration_ns = tracked.duration_ns,
      .first_step = window.first_step,
      .last_step = window.last_step,
      .asked_first = window.asked_first,
      .asked_last = window.is_open_ended() ? wire::open_end : window.asked_last.load(),
      .stop = as_stop(closed_by),
      .is_over = tracked.capture.end_ns && tracked.has_begun &&
                 (closed_by == model::ClosedBy::steps || closed_by == model::ClosedBy::rank)};
  if (tracked.selection != 0) shared.ranks = selections_[tracked.selection].listed;
  return shared;
}

std::vector<SharedWindow> CaptureController::take_window_news() {
  std::vector<SharedWindow> news;
  for (std::size_t index = first_unannounced_; index < tracked_.size(); ++index) {
    TrackedCapture& tracked = tracked_[index];
    if (SharedWindow now = as_shared(tracked); now != tracked.announced) {
      tracked.announced = now;
      news.push_back(std::move(now));
    }
  }
  first_unannounced_ = first_unsettled_;
  return news;
}

void CaptureController::follow_other_nodes(const WindowNews& news) {
  plan_.has_other_nodes = true;
  for (const SharedWindow& shared : news.windows) {
    const bool is_new = shared.id == board_->count() + 1 && add_shared(shared, news.is_fresh);
    adopt_new_windows();
    if (shared.id == 0 || shared.id > tracked_.size()) continue;
    TrackedCapture& tracked = tracked_[shared.id - 1];
    if (is_new) tracked.duration_ns = shared.duration_ns;
    if (tracked.opener != shared.opener &&
        (is_planned(tracked.opener) || is_planned(shared.opener))) {
      if (!std::exchange(has_noted_other_plan_, true))
        notes_.emplace_back("The nodes were given different capture options; give all the same.");
      continue;
    }
    const bool was_missed = is_new && !news.is_fresh &&
                            (shared.is_over || window_of(tracked).first_step > shared.last_step);
    if (was_missed || (is_new && !may_open(shared.opener))) {
      // It is on the board all the same, so that later windows have one number on all nodes.
      stop(tracked, was_missed ? model::ClosedBy::steps : shut_by_, true);
    } else {
      follow_shared(tracked, shared);
    }
    // Steps that this node lost while it was cut off are no reason for the others to go on.
    if (!news.is_fresh) tracked.announced = as_shared(tracked);
  }
}

bool CaptureController::add_shared(const SharedWindow& shared, bool keeps_length) {
  const bool has_selection = shared.ranks && selections_.size() < wire::max_selections;
  const auto backend =
      shared.backend == wire::Backend::nsys && !nsys_ ? wire::Backend::native : shared.backend;
  wire::BoardEdit edit(*board_);
  if (shared.id != board_->count() + 1) return false;  // a rank here has just opened it too
  wire::StepNumber first = shared.first_step;
  wire::StepNumber last = shared.last_step;
  if (first != wire::at_once) first = std::max(first, edit.next_whole_step(backend));
  if (keeps_length && ends_with_step(last))
    last = std::min(last + (first - shared.first_step), wire::open_end - 1);
  const auto selection = static_cast<std::uint8_t>(has_selection ? selections_.size() : 0);
  if (add_even_if_shut(edit, shared.opener, backend, first, last, selection) == 0) return false;
  if (has_selection) selections_.add({*shared.ranks});

  wire::Window& window = board_->windows[shared.id];
  window.asked_first = shared.asked_first;
  window.asked_last = shared.asked_last;
  window.trigger = shared.trigger;
  if (shared.opener == Opener::rank && !window.is_open_ended())
    window.closed_ns = base::monotonic_ns();
  if (shared.opener == Opener::start || shared.opener == Opener::delay) window.is_wanted = 1;
  if (shared.opener == Opener::delay) awaits_delay_ = false;
  board_->trigger_count = std::max(board_->trigger_count.load(), shared.trigger);
  return true;
}

void CaptureController::follow_shared(TrackedCapture& tracked, const SharedWindow& shared) {
  if (tracked.capture.end_ns || tracked.stopped_ns) return;
  if (shared.stop != Stop::none)
    return stop(tracked, shared_stops.at(static_cast<std::size_t>(shared.stop)), false);
  // This node has no rank that would close it.
  if (shared.is_over && !has_ranks_ && tracked.opener != Opener::steps)
    return stop(tracked,
                tracked.opener == Opener::rank ? model::ClosedBy::rank : model::ClosedBy::steps,
                true);
  tracked.is_over_elsewhere = shared.is_over;

  wire::Window& window = window_of(tracked);
  const wire::BoardEdit edit(*board_);
  window.latest_first = shared.first_step;
  if (shared.last_step == wire::open_end) return;
  if (window.is_open_ended()) {
    if (shared.last_step == wire::at_once) {
      window.closed_ns = base::monotonic_ns();
      window.last_step = wire::at_once;
    } else {
      edit.close_after(window, shared.last_step);
    }
    window.asked_last = shared.asked_last;
  } else if (tracked.opener != Opener::steps && window.last_step < shared.last_step &&
             edit.progress.highest <= window.last_step) {
    window.last_step = shared.last_step;  // another node began late
  }
}

}  // namespace trainprof::agent
