// One process's view of the board: which window covers a step, and how its triggers
// (start_capture() or the range of --nvtx-capture) open and close windows.
//
// In a job with steps, windows are whole steps, the same on all ranks. Without steps, a process's
// k-th trigger is the k-th capture, and a process without triggers follows the others immediately.
#pragma once

#include "wire/board.hpp"

namespace trainprof::wire {

class BoardReader {
 public:
  // The window that covers `step` on this process, or 0.
  WindowId window_at(const Board& board, StepNumber step) {
    for (WindowId id = passed_ + 1; id <= board.count(); ++id) {
      const Window& window = board.windows[id];
      if (window.is_cut != 0 || window.last_step < step) {
        if (id == passed_ + 1) passed_ = id;
        continue;
      }
      const bool is_for_own_range =
          joined_ != 0 && window.opener == Opener::rank && window.first_step == at_once;
      if (window.first_step <= step && (!is_for_own_range || id == joined_)) return id;
    }
    const Window& own = board.windows[joined_];
    if (joined_ == 0 || own.is_cut != 0) return 0;
    // A range is recorded from its own start, even if that step can no longer be whole.
    if (is_range_ && (depth_ > 0 || step <= own.last_step)) return joined_;
    return depth_ > 0 && own.last_step == at_once ? joined_.load() : 0;
  }

  void begin(Board& board, StepNumber step, bool is_range) {
    BoardEdit edit(board);
    if (depth_++ > 0) {
      if (!is_range) depth_ = 1;  // ranges nest; calls do not
      if (is_range || board.windows[joined_].is_open_ended()) return;
    }
    ++triggers_;
    is_range_ = is_range;
    const bool has_steps = board.has_steps != 0;
    if (board.windows[1].is_open_default()) end_default(board, edit, step);
    WindowId id = has_steps ? asked_for(board, step) : with_trigger(board, triggers_);
    if (id == 0 && board.trigger_count < board.max_triggers) {
      const StepNumber after_last =
          board.windows[board.count()].is_cut != 0 ? 0 : board.windows[board.count()].last_step + 1;
      const StepNumber first = std::max({step, after_last, edit.next_whole_step(board.backend)});
      id = edit.add(Opener::rank, board.backend, has_steps ? first : at_once, open_end);
      if (id != 0) {
        board.windows[id].asked_first = step;
        board.windows[id].trigger = ++board.trigger_count;
      }
    }
    joined_ = id;
  }

  // `last_step` is the last that this process has touched, or passed. Returns the window.
  WindowId end(Board& board, StepNumber last_step, bool is_range) {
    if (board.ignores_range_end != 0)
      return board.windows[joined_].is_cut != 0 ? 0 : joined_.load();
    const BoardEdit edit(board);
    if (is_range && depth_ == 0) return 0;
    // Any rank may close what another opened.
    const WindowId id = depth_ > 0 ? joined_.load() : board.count();
    if (depth_ > 0 && --depth_ > 0) return id;
    Window& window = board.windows[id];
    if (id == 0 || window.is_cut != 0) return 0;
    if (!window.is_open_ended()) return id;
    if (board.has_steps == 0) {
      window.closed_ns = now_ns();
      window.last_step = window.asked_last = at_once;
      return id;
    }
    // A window that had to begin late keeps its length.
    const StepNumber asked_last = std::max(last_step, window.asked_first.load());
    const StepNumber first = std::max(window.first_step.load(), window.latest_first.load());
    const StepNumber lateness = first - std::min(first, window.asked_first.load());
    edit.close_after(window, std::min(asked_last + lateness, open_end - 1));
    window.asked_last = asked_last;
    return id;
  }

  std::uint32_t triggers_ended() const { return triggers_ - (depth_ > 0 ? 1 : 0); }
  bool is_in_trigger() const { return depth_ > 0; }

  // For a process whose steps count from 1 again.
  void rewind() { passed_ = 0; }

  void reset() {
    passed_ = joined_ = 0;
    triggers_ = depth_ = 0;
  }

 private:
  // Ends it just before the first step of the window that is about to open.
  static void end_default(Board& board, const BoardEdit& edit, StepNumber step) {
    Window& window = board.windows[1];
    const bool has_steps = board.has_steps != 0;
    window.closed_ns = now_ns();
    window.asked_last = has_steps ? step - 1 : at_once;
    window.last_step =
        has_steps ? std::max(step, edit.next_whole_step(board.backend)) - 1 : at_once;
  }

  // The window that another rank has already opened for this step, if any.
  static WindowId asked_for(const Board& board, StepNumber step) {
    WindowId found = 0;
    for (WindowId id = board.count(); id > 0 && step <= board.windows[id].asked_last; --id)
      found = id;
    return found;
  }

  static WindowId with_trigger(const Board& board, std::uint32_t trigger) {
    for (WindowId id = board.count(); id > 0 && trigger <= board.trigger_count; --id) {
      if (board.windows[id].trigger == trigger) return id;
    }
    const Window& newest = board.windows[board.count()];
    return newest.is_open_ended() && newest.is_cut == 0 ? board.count() : 0;
  }

  std::atomic<WindowId> passed_ = 0;  // these and earlier windows are over
  std::atomic<WindowId> joined_ = 0;  // of its latest trigger
  std::atomic<std::uint32_t> triggers_ = 0;
  std::atomic<std::uint32_t> depth_ = 0;
  std::atomic<bool> is_range_ = false;
};

}  // namespace trainprof::wire
