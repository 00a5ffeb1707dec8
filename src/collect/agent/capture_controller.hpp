// Opens and closes a node's captures. It writes to the board the windows that come from the
// options, from timers and from `trainprof start` and `stop`. It tracks every window, also one that
// a rank opened, until each chosen rank has left it and its files are written. Not thread-safe.
#pragma once

#include <set>
#include <utility>

#include "agent/detail_budget.hpp"
#include "agent/kernel_limit.hpp"
#include "agent/nsys_driver.hpp"
#include "agent/rank_selections.hpp"
#include "agent/shared_window.hpp"

namespace trainprof::agent {

// A rank's progress, as read from its shared memory.
struct RankProgress {
  int rank = 0;
  pid_t pid = 0;
  bool has_ended = false;
  std::uint64_t steps_ended = 0;
  std::uint32_t triggers_ended = 0;
  bool is_in_trigger = false;
  std::uint32_t torch_capture = 0;
  model::CaptureSpan unflushed;  // as in model::Process
};

struct JobProgress {
  std::vector<RankProgress> ranks;
  int world_size = 0;
};

class CaptureController {
 public:
  // Made before the job starts, and starts no thread. Throws Error.
  CaptureController(std::shared_ptr<wire::Board> board, CapturePlan plan,
                    std::optional<Collector> collector);

  const CapturePlan& plan() const { return plan_; }
  void tick(const JobProgress& job);

  // Returns the capture's number. It ends the default capture. Throws an Error that says why not.
  model::StreamId start(const StartRequest& request);

  // Closes the open captures.
  void stop(model::ClosedBy closed_by);
  // Call after draining the rings. Later records of the captures that are closed are rejected.
  void seal();
  // Lets no further capture open. After the size limit, `trainprof start` still works.
  void forbid_more(model::ClosedBy closed_by);

  // The job's ranks have started again, and count their steps anew.
  void note_restart();
  void note_saved(int rank, model::StreamId id, model::SavedCapture saved);

  // After the job: waits for nsys. `seen_ranges` are named if the trigger range never came.
  void finish(const JobProgress& job, const std::set<std::string>& seen_ranges);

  // Whether a process's detail for that capture is stored. `excluded` is as RankSelections gives
  // it. A process that `owes` GPU records can hand them over after the capture's end.
  bool accepts(model::StreamId id, std::uint64_t excluded, bool owes = false) const;
  const RankSelections& selections() const { return selections_; }
  void note_facts(const model::Identity& identity, const model::Facts& facts);
  // Makes the ranks read their selections again.
  void announce_selections() { board_->revision += 2; }

  std::vector<model::Capture> captures() const;  // those that have begun
  std::optional<model::StreamId> open_capture() const;
  CaptureWeight weight_of(model::StreamId id) const;
  // A process has connected, and the next tick will tell whether it is a rank.
  void expect_ranks() { expects_ranks_ = true; }
  const std::vector<int>& own_ranks() const { return own_ranks_; }
  // Whether nsys is busy, or a stopped capture's files or GPU records may still come.
  bool awaits_backend() const;
  bool wants_shutdown() const;

  // Makes this board agree with the other nodes'. In capture_controller_nodes.cpp.
  void follow_other_nodes(const WindowNews& news);

  // Each of these returns what is new since its last call.
  std::vector<SharedWindow> take_window_news();
  // The captures of torch.profiler or nsys whose files are complete.
  std::vector<model::StreamId> take_saved_captures() { return std::exchange(saved_, {}); }
  bool take_change() { return std::exchange(has_changed_, false); }
  std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

 private:
  struct TrackedCapture {
    model::Capture capture;
    wire::Opener opener = wire::Opener::launch;
    wire::Backend backend = wire::Backend::native;
    std::uint8_t selection = 0;
    std::optional<std::int64_t> duration_ns;
    std::optional<std::int64_t> passed_ns;   // when the first rank left it
    std::optional<std::int64_t> stopped_ns;  // by `stop`, the clock or a limit
    SharedWindow announced;                  // as last sent to the other nodes
    bool is_over_elsewhere = false;
    bool has_begun = false;
    bool is_sealed = false;   // see seal()
    bool is_settled = false;  // ended, and its files are written
  };

  wire::Window& window_of(const TrackedCapture& tracked) const {
    return board_->windows[tracked.capture.id];
  }
  model::StreamId open(wire::Opener opener, const StartRequest& request);
  wire::WindowId add_even_if_shut(wire::BoardEdit& edit, wire::Opener opener, wire::Backend backend,
                                  wire::StepNumber first, wire::StepNumber last,
                                  std::uint8_t selection);
  bool may_open(wire::Opener opener) const;
  void adopt_new_windows();
  SharedWindow as_shared(const TrackedCapture& tracked) const;
  bool add_shared(const SharedWindow& shared, bool keeps_length);
  void follow_shared(TrackedCapture& tracked, const SharedWindow& shared);
  bool is_leader_without_ranks() const { return plan_.has_other_nodes && !has_ranks_; }
  void check_choice_of_ranks();
  void follow(TrackedCapture& tracked, const JobProgress& job);
  void limit_kernels(const JobProgress& job);
  bool has_open_default() const { return plan_.is_default && board_->windows[1].is_open_default(); }
  void stop(TrackedCapture& tracked, model::ClosedBy closed_by, bool must_cut);
  bool has_everyone_left(TrackedCapture& tracked, const JobProgress& job) const;
  void follow_nsys(TrackedCapture& tracked, const JobProgress& job);
  bool awaits_gpu(const TrackedCapture& tracked, const JobProgress& job) const;
  void settle(TrackedCapture& tracked, const JobProgress& job);
  bool is_chosen(const TrackedCapture& tracked, int rank) const;

  CapturePlan plan_;
  std::shared_ptr<wire::Board> board_;
  std::optional<NsysDriver> nsys_;
  std::int64_t launch_ns_ = 0;
  KernelLimit kernel_limit_{launch_ns_};
  bool awaits_delay_ = false;
  RankSelections selections_;
  bool has_checked_ranks_ = false;
  bool has_noted_move_ = false;
  bool has_noted_other_plan_ = false;
  bool has_ranks_ = false;
  std::vector<int> own_ranks_;
  bool expects_ranks_ = false;
  model::ClosedBy shut_by_ = model::ClosedBy::none;

  std::vector<TrackedCapture> tracked_;  // window k is at k - 1
  std::size_t first_unsettled_ = 0;
  std::size_t first_unannounced_ = 0;

  bool has_changed_ = false;
  std::vector<model::StreamId> saved_;
  std::vector<std::string> notes_;
};

}  // namespace trainprof::agent
