#include "agent/capture_controller.hpp"

#include <fmt/format.h>
#include "agent/missed_captures.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace trainprof::agent {
namespace {

using wire::Backend;
using wire::Opener;

// How long to wait for a torch.profiler trace. A rank saves it when its step ends, which a blocked
// rank never does.
constexpr std::int64_t torch_timeout_ns = 30 * base::ns_per_second;

// How long a window waits for ranks that have not connected, or may never make its trigger.
constexpr std::int64_t late_rank_timeout_ns = 3 * base::ns_per_second;

// How long to wait for a rank's GPU records. After a stop, a running rank flushes them within two
// seconds. After a step's end, the GPU may still have much to do.
constexpr std::int64_t gpu_stop_timeout_ns = 5 * base::ns_per_second;
constexpr std::int64_t gpu_timeout_ns = 30 * base::ns_per_second;

// Indexed by wire::Opener.
constexpr std::array openers{model::OpenedBy::launch, model::OpenedBy::steps,
                             model::OpenedBy::delay, model::OpenedBy::start, model::OpenedBy::rank};

std::optional<std::uint64_t> as_step(wire::StepNumber edge) {
  if (edge == wire::at_once || edge == wire::open_end) return std::nullopt;
  return edge;
}

template <typename Enum>
std::size_t index_of(const std::atomic<Enum>& value, std::size_t count) {
  return std::min(static_cast<std::size_t>(value.load()), count - 1);
}

}  // namespace

CaptureController::CaptureController(std::shared_ptr<wire::Board> board, CapturePlan plan,
                                     std::optional<Collector> collector)
    : plan_(std::move(plan)),
      board_(std::move(board)),
      nsys_(std::move(collector)),
      launch_ns_(base::monotonic_ns()),
      awaits_delay_(plan_.delay_ns.value_or(0) > 0),
      selections_(plan_) {
  plan_.step_range.copy(board_->step_range.data(), wire::max_name_bytes);
  plan_.trigger_range.copy(board_->trigger_range.data(), wire::max_name_bytes);
  board_->backend = plan_.backend;
  board_->level = static_cast<std::uint8_t>(plan_.level);
  board_->follows_cuda_profiler = plan_.follows_cuda_profiler ? 1 : 0;
  board_->ignores_range_end = plan_.ignores_range_end ? 1 : 0;
  board_->max_triggers = static_cast<std::uint16_t>(
      std::min<std::uint32_t>(plan_.max_triggers.value_or(UINT32_MAX), wire::max_windows));
  board_->has_steps = plan_.step_range.empty() ? 0 : 1;
  board_->revision = 1;
  board_->heartbeat_ns = base::monotonic_ns();

  for (const auto& [first, last] : plan_.steps)
    wire::BoardEdit(*board_).add(Opener::steps, plan_.backend, first, last);
  if (plan_.delay_ns == 0) open(Opener::launch, {});
  board_->windows[1].is_default = plan_.is_default ? 1 : 0;
  adopt_new_windows();

  // No rank exists yet that could wait for nsys, and the job's start-up belongs in the capture.
  const bool begins_with_job =
      plan_.delay_ns == 0 || (!plan_.steps.empty() && plan_.steps[0].first == 1);
  if (plan_.backend == Backend::nsys && begins_with_job) {
    nsys_.value().start_now(1);
    window_of(tracked_[0]).is_held = 0;
    board_->heartbeat_ns = window_of(tracked_[0]).opened_ns = base::monotonic_ns();
  }
  tick({});
}

void CaptureController::forbid_more(model::ClosedBy closed_by) {
  if (shut_by_ != model::ClosedBy::disk) shut_by_ = closed_by;
  board_->is_shut = 1;
}

bool CaptureController::may_open(Opener opener) const {
  return shut_by_ == model::ClosedBy::none ||
         (shut_by_ == model::ClosedBy::limit && opener == Opener::start);
}

// No rank can add a window while the board is unshut here, since the caller holds the edit.
wire::WindowId CaptureController::add_even_if_shut(wire::BoardEdit& edit, Opener opener,
                                                   Backend backend, wire::StepNumber first,
                                                   wire::StepNumber last, std::uint8_t selection) {
  const std::uint8_t was_shut = board_->is_shut.exchange(0);
  const wire::WindowId id = edit.add(opener, backend, first, last, selection);
  board_->is_shut = was_shut;
  return id;
}

model::StreamId CaptureController::open(Opener opener, const StartRequest& request) {
  if (!may_open(opener)) return 0;
  const Backend backend = request.backend.value_or(plan_.backend);
  const auto selection = static_cast<std::uint8_t>(request.ranks ? selections_.size() - 1 : 0);
  wire::WindowId id = 0;
  {
    wire::BoardEdit edit(*board_);
    wire::StepNumber first = wire::at_once;
    if (request.steps ||
        (backend == Backend::torch && (board_->has_steps != 0 || request.not_before > 0))) {
      first = std::max({edit.next_whole_step(backend), edit.progress.highest, request.not_before});
    }
    const std::uint64_t last =
        request.steps ? std::uint64_t{first} + *request.steps - 1 : wire::open_end;
    id = add_even_if_shut(
        edit, opener, backend, first,
        static_cast<wire::StepNumber>(std::min<std::uint64_t>(last, wire::open_end)), selection);
  }
  if (id == 0) return 0;
  board_->windows[id].is_wanted = 1;
  adopt_new_windows();
  // If the run opens a capture by itself, --duration applies to that one and not to `start`.
  if (request.steps || request.duration_ns || (opener == Opener::start && plan_.delay_ns))
    tracked_.at(id - 1).duration_ns = request.duration_ns;
  return id;
}

model::StreamId CaptureController::start(const StartRequest& request) {
  adopt_new_windows();
  for (const TrackedCapture& tracked : tracked_) {
    const bool is_due = tracked.has_begun || tracked.opener != Opener::steps;
    if (is_leader_without_ranks() && tracked.is_over_elsewhere) continue;
    if (plan_.is_default && tracked.opener == Opener::launch) continue;
    if (tracked.is_settled || (tracked.backend == Backend::native && tracked.capture.end_ns))
      continue;
    if (!is_due) {
      throw base::Error(
          "capture {} is planned from step {}; start works once the windows of --steps have passed",
          tracked.capture.id, tracked.capture.first_step.value_or(0));
    }
    throw base::Error(
        "capture {} is still open, and one backend records at a time; end it with: trainprof stop",
        tracked.capture.id);
  }
  if (request.backend == Backend::nsys && !nsys_) {
    throw base::Error(
        "nsys must be there when the job starts; run it with: --backend nsys --capture-range "
        "manual");
  }
  if (request.ranks) {
    const std::optional<int> world_size = selections_.world_size();
    if (const auto misfit = world_size ? request.ranks->misfit(*world_size) : std::nullopt)
      throw base::Error("--ranks: {}", *misfit);
    if (selections_.size() == wire::max_selections) {
      throw base::Error("a session takes --ranks at most {} times", wire::max_selections - 1);
    }
    selections_.add(*request.ranks);
  }
  if (has_open_default()) stop(tracked_.front(), model::ClosedBy::start, true);
  const model::StreamId id = open(Opener::start, request);
  if (id != 0) return id;
  if (!may_open(Opener::start))
    throw base::Error("no further capture can open: the recording could not be written");
  throw base::Error("no further capture can open: the session has reached {} captures",
                    wire::max_windows);
}

void CaptureController::stop(model::ClosedBy closed_by) {
  adopt_new_windows();
  for (TrackedCapture& tracked : tracked_) {
    // What is planned for later steps stays, unless nothing more may be stored.
    const bool is_later = !tracked.has_begun && tracked.opener == Opener::steps;
    if (!is_later || board_->is_shut != 0) stop(tracked, closed_by, false);
  }
}

void CaptureController::stop(TrackedCapture& tracked, model::ClosedBy closed_by, bool must_cut) {
  if (tracked.capture.end_ns || (tracked.stopped_ns && !must_cut)) return;
  tracked.stopped_ns = base::monotonic_ns();
  has_changed_ = true;
  tracked.capture.closed_by = closed_by;
  wire::Window& window = window_of(tracked);
  const wire::BoardEdit edit(*board_);
  // torch.profiler stops only between steps, so all ranks are given the same one.
  if (tracked.backend == Backend::torch && tracked.has_begun && !must_cut &&
      board_->has_steps != 0) {
    if (edit.progress.highest < window.last_step) edit.close_after(window, edit.progress.highest);
    return;
  }
  window.is_cut = 1;
  window.asked_last = std::min(window.asked_last.load(), edit.progress.highest);
  tracked.capture.end_ns = base::monotonic_ns();
}

void CaptureController::seal() {
  for (TrackedCapture& tracked : tracked_) tracked.is_sealed = window_of(tracked).is_cut != 0;
}

void CaptureController::note_restart() {
  adopt_new_windows();
  for (TrackedCapture& tracked : tracked_) {
    wire::Window& window = window_of(tracked);
    const bool is_by_number = window.first_step != wire::at_once || !window.is_open_ended();
    if (!is_by_number || (window.opener == Opener::steps && !tracked.capture.end_ns)) continue;
    stop(tracked, model::ClosedBy::restart, true);
    window.is_cut = 1;
    window.asked_last = 0;
    window.trigger = 0;
  }
  wire::BoardEdit(*board_).progress = {};
  kernel_limit_ = KernelLimit(base::monotonic_ns());
  limit_kernels({});
  seal();
}

void CaptureController::note_saved(int rank, model::StreamId id, model::SavedCapture saved) {
  adopt_new_windows();
  if (id == 0 || id > tracked_.size()) return;
  tracked_[id - 1].capture.saved[rank] = saved;
  has_changed_ = true;
}

bool CaptureController::accepts(model::StreamId id, std::uint64_t excluded, bool owes) const {
  if (id == 0 || id > board_->count()) return false;
  // A window that is not tracked yet was just opened by a rank, for the planned ranks.
  if (id > tracked_.size()) return (excluded & 1) == 0;
  const TrackedCapture& tracked = tracked_[id - 1];
  return (owes || !tracked.is_sealed) && (excluded >> tracked.selection & 1) == 0;
}

void CaptureController::note_facts(const model::Identity& identity, const model::Facts& facts) {
  const std::uint32_t revision = selections_.revision();
  selections_.note_facts(identity, facts);
  has_changed_ = has_changed_ || selections_.revision() != revision;
}

void CaptureController::check_choice_of_ranks() {
  const std::optional<int> world_size = selections_.world_size();
  if (!world_size || std::exchange(has_checked_ranks_, true)) return;
  if (const auto misfit = plan_.ranks.misfit(*world_size)) {
    notes_.push_back(fmt::format(
        "Error in the choice of ranks: {}. The ranks that exist are captured.", *misfit));
  }
}

bool CaptureController::is_chosen(const TrackedCapture& tracked, int rank) const {
  return selections_[tracked.selection].contains(rank);
}

std::vector<model::Capture> CaptureController::captures() const {
  std::vector<model::Capture> captures;
  for (const TrackedCapture& tracked : tracked_) {
    if (!tracked.has_begun) continue;
    model::Capture& capture = captures.emplace_back(tracked.capture);
    if (!selections_[tracked.selection].is_all())
      capture.ranks = selections_.ranks_in(tracked.selection);
  }
  return captures;
}

std::optional<model::StreamId> CaptureController::open_capture() const {
  for (std::size_t index = first_unsettled_; index < tracked_.size(); ++index) {
    if (tracked_[index].has_begun && !tracked_[index].capture.end_ns) return index + 1;
  }
  return std::nullopt;
}

CaptureWeight CaptureController::weight_of(model::StreamId id) const {
  // An untracked capture is a rank's or an anomaly's, and is for the planned ranks.
  const TrackedCapture* tracked = id > 0 && id <= tracked_.size() ? &tracked_[id - 1] : nullptr;
  CaptureWeight share{.is_manual = tracked != nullptr && tracked->opener == Opener::start};
  if (!plan_.has_other_nodes) return share;
  const std::size_t selection = tracked != nullptr ? tracked->selection : 0;
  const model::RankChoice& choice = selections_[selection];
  const int everywhere = choice.is_all() ? selections_.world_size().value_or(0)
                                         : static_cast<int>(selections_.ranks_in(selection).size());
  auto here = std::ranges::count_if(own_ranks_, [&](int rank) { return choice.contains(rank); });
  if (here == 0 && expects_ranks_) here = 1;
  if (here > 0 && everywhere > here) share.weight = everywhere / static_cast<double>(here);
  return share;
}

bool CaptureController::awaits_backend() const {
  const auto is_awaited = [&](const TrackedCapture& tracked) {
    if (tracked.is_settled) return false;
    if (tracked.backend == Backend::nsys) {
      return tracked.capture.end_ns ||
             (window_of(tracked).is_held != 0 && window_of(tracked).is_wanted != 0);
    }
    if (tracked.backend == Backend::native) return tracked.capture.end_ns.has_value();
    const auto since_ns = tracked.stopped_ns ? tracked.stopped_ns : tracked.capture.end_ns;
    return since_ns && base::monotonic_ns() - *since_ns < torch_timeout_ns;
  };
  return std::ranges::any_of(tracked_, is_awaited);
}

bool CaptureController::wants_shutdown() const {
  const auto counts = [](const TrackedCapture& tracked) {
    return tracked.is_settled && tracked.has_begun;
  };
  return plan_.shut_down_after && !is_leader_without_ranks() &&
         std::ranges::count_if(tracked_, counts) >= *plan_.shut_down_after;
}

void CaptureController::adopt_new_windows() {
  while (tracked_.size() < board_->count()) {
    TrackedCapture tracked{.capture = {.id = static_cast<model::StreamId>(tracked_.size() + 1)},
                           .duration_ns = plan_.duration_ns};
    const wire::Window& window = window_of(tracked);
    const std::size_t backend = index_of(window.backend, nsys_ ? 3 : 2);
    tracked.backend = static_cast<Backend>(backend);
    tracked.selection = static_cast<std::uint8_t>(index_of(window.selection, selections_.size()));
    tracked.capture.backend = backend_names[backend];
    const std::size_t opener = index_of(window.opener, openers.size());
    tracked.opener = static_cast<Opener>(opener);
    tracked.capture.opened_by = openers[opener];
    tracked.capture.first_step = as_step(window.first_step);
    if (window.opener == Opener::rank && !plan_.trigger_range.empty() &&
        window.asked_first < window.first_step) {
      tracked.capture.lead_in_step = window.asked_first;
    }
    tracked.capture.last_step = as_step(window.last_step);
    if (window.asked_first < window.first_step && !std::exchange(has_noted_move_, true)) {
      notes_.push_back(
          fmt::format("Capture {} was asked for in step {}, and has whole steps from {} on: the "
                      "first that every rank could still give whole.",
                      tracked.capture.id, window.asked_first.load(), window.first_step.load()));
    }
    tracked_.push_back(std::move(tracked));
    if (tracked_.size() == wire::max_windows) {
      notes_.push_back(fmt::format("A session makes at most {} captures; later ones do not open.",
                                   base::format_count(wire::max_windows)));
    }
  }
}

void CaptureController::tick(const JobProgress& job) {
  const std::int64_t now_ns = base::monotonic_ns();
  board_->heartbeat_ns = now_ns;
  has_ranks_ = has_ranks_ || !job.ranks.empty();
  expects_ranks_ = false;
  own_ranks_.resize(job.ranks.size());
  std::ranges::transform(job.ranks, own_ranks_.begin(), &RankProgress::rank);
  if (job.world_size > 0 && selections_.world_size() != job.world_size) {
    selections_.set_world_size(job.world_size);
    has_changed_ = true;
  }
  // Before the first step, a process may not have learned its rank yet.
  if (wire::Progress::of(board_->progress).highest > 1) check_choice_of_ranks();
  if (awaits_delay_ && now_ns - launch_ns_ >= plan_.delay_ns && !open_capture()) {
    awaits_delay_ = false;
    open(Opener::delay, {});
  }
  adopt_new_windows();
  limit_kernels(job);
  for (std::size_t index = first_unsettled_; index < tracked_.size(); ++index) {
    if (!tracked_[index].is_settled) follow(tracked_[index], job);
    if (tracked_[index].is_settled && index == first_unsettled_) ++first_unsettled_;
  }
}

// The limit in steps is on the board, so it is exact on each rank. Limits in time act on all ranks
// at once.
void CaptureController::limit_kernels(const JobProgress& job) {
  if (!plan_.is_default || tracked_.front().capture.end_ns) return;
  KernelLimit::StepsEnded ended;
  for (const RankProgress& rank : job.ranks) {
    if (rank.steps_ended == 0) continue;
    const auto steps = std::min<std::uint64_t>(rank.steps_ended, board_->windows[1].last_step);
    ended.least = ended.most == 0 ? steps : std::min(ended.least, steps);
    ended.most = std::max(ended.most, steps);
  }
  kernel_limit_.update(ended, base::monotonic_ns());
  board_->windows[1].last_kernel_step = kernel_limit_.last_kernel_step();
  auto& traced = tracked_.front().capture.kernel_steps;
  if (kernel_limit_.is_job_long() && !is_leader_without_ranks())
    stop(tracked_.front(), model::ClosedBy::age, true);
  // Until a restarted job has reached a limit of its own, that of the attempt before holds.
  if (traced && traced->last > 0 && (ended.most == 0 || !kernel_limit_.traced())) return;
  has_changed_ = has_changed_ || traced != kernel_limit_.traced();
  traced = kernel_limit_.traced();
}

void CaptureController::follow(TrackedCapture& tracked, const JobProgress& job) {
  const wire::Window& window = window_of(tracked);
  model::Capture& capture = tracked.capture;
  const wire::StepNumber highest = wire::Progress::of(board_->progress).highest;
  const bool is_reached =
      window.first_step <= std::max(highest, wire::StepNumber{1}) || capture.lead_in_step;
  if (!tracked.has_begun && is_reached && !capture.end_ns && window.is_held == 0) {
    tracked.has_begun = has_changed_ = true;
    const bool is_exact = !capture.first_step && tracked.backend != Backend::nsys;
    capture.begin_ns = is_exact
                           ? std::clamp(window.opened_ns.load(), launch_ns_, base::monotonic_ns())
                           : base::monotonic_ns();
  }
  if (tracked.has_begun && tracked.duration_ns &&
      base::monotonic_ns() - capture.begin_ns >= tracked.duration_ns) {
    stop(tracked, model::ClosedBy::duration, false);
  }
  if (!capture.end_ns) {
    has_changed_ = has_changed_ || capture.last_step != as_step(window.last_step);
    capture.last_step = as_step(window.last_step);
    if (tracked.has_begun && !window.is_open_ended() && has_everyone_left(tracked, job)) {
      capture.end_ns = base::monotonic_ns();
      if (!tracked.stopped_ns)
        capture.closed_by = window.closed_ns == 0 ? model::ClosedBy::steps : model::ClosedBy::rank;
      has_changed_ = true;
    }
  }
  if (tracked.backend == Backend::nsys) follow_nsys(tracked, job);
  if (capture.end_ns) settle(tracked, job);
}

bool CaptureController::has_everyone_left(TrackedCapture& tracked, const JobProgress& job) const {
  const wire::Window& window = window_of(tracked);
  bool is_anyone_inside = false;
  bool has_anyone_left = false;
  bool expects_late_rank =
      !plan_.has_other_nodes && std::cmp_less(job.ranks.size(), job.world_size);
  for (const RankProgress& rank : job.ranks) {
    const bool has_left = window.last_step != wire::at_once ? rank.steps_ended >= window.last_step
                                                            : rank.triggers_ended >= window.trigger;
    has_anyone_left = has_anyone_left || has_left;
    if (has_left || rank.has_ended || !is_chosen(tracked, rank.rank)) continue;
    const bool takes_part = window.last_step != wire::at_once
                                ? rank.steps_ended > 0 || window.last_step == 1
                                : rank.triggers_ended > 0 || rank.is_in_trigger;
    (takes_part ? is_anyone_inside : expects_late_rank) = true;
  }
  if (!has_anyone_left && window.last_step != wire::at_once) return false;
  if (!tracked.passed_ns) tracked.passed_ns = base::monotonic_ns();
  return !is_anyone_inside &&
         (!expects_late_rank || base::monotonic_ns() - *tracked.passed_ns > late_rank_timeout_ns);
}

void CaptureController::follow_nsys(TrackedCapture& tracked, const JobProgress& job) {
  wire::Window& window = window_of(tracked);
  model::Capture& capture = tracked.capture;
  const std::optional<NsysDriver::Outcome> outcome =
      nsys_.value().advance(capture.id, window.is_wanted != 0, capture.end_ns.has_value());
  if (!outcome) return;
  for (const RankProgress& rank : job.ranks) {
    const auto found = outcome->events.find(rank.pid);
    if (found != outcome->events.end() && found->second > 0)
      capture.saved[rank.rank] = {found->second, true};
  }
  if (outcome->failure)
    notes_.push_back(fmt::format("Capture {}: {}.", capture.id, *outcome->failure));
  window.is_held = 0;
  has_changed_ = true;
}

bool CaptureController::awaits_gpu(const TrackedCapture& tracked, const JobProgress& job) const {
  const model::Capture& capture = tracked.capture;
  const auto owes = [&](const RankProgress& rank) {
    return !rank.has_ended && rank.unflushed.contains(capture.id) && is_chosen(tracked, rank.rank);
  };
  return base::monotonic_ns() - capture.end_ns.value_or(0) <
             (tracked.stopped_ns ? gpu_stop_timeout_ns : gpu_timeout_ns) &&
         std::ranges::any_of(job.ranks, owes);
}

void CaptureController::settle(TrackedCapture& tracked, const JobProgress& job) {
  if (tracked.backend == Backend::native && awaits_gpu(tracked, job)) return;
  if (tracked.backend == Backend::nsys && !nsys_.value().is_done(tracked.capture.id)) return;
  std::vector<int> absent;
  for (const RankProgress& rank : job.ranks) {
    const auto saved = tracked.capture.saved.find(rank.rank);
    const bool has_answered = saved != tracked.capture.saved.end();
    if (tracked.backend == Backend::torch && !has_answered && !rank.has_ended &&
        rank.torch_capture >= tracked.capture.id)
      return;
    if (is_chosen(tracked, rank.rank) && !(has_answered && saved->second.events))
      absent.push_back(rank.rank);
  }
  tracked.is_settled = has_changed_ = true;
  if (tracked.backend != Backend::native && tracked.has_begun) saved_.push_back(tracked.capture.id);
  if (tracked.backend == Backend::native || !tracked.has_begun || absent.empty()) return;
  notes_.push_back(
      fmt::format("Capture {}: {} has nothing of {}. {}", tracked.capture.id,
                  tracked.backend == Backend::torch ? "torch.profiler" : "nsys's report",
                  base::ranks_named(absent),
                  tracked.backend == Backend::torch
                      ? "It takes a PyTorch rank that reaches the window's end."
                      : "nsys sees a process only through its NVTX and CUDA calls."));
}

void CaptureController::finish(const JobProgress& job, const std::set<std::string>& seen_ranges) {
  awaits_delay_ = false;
  tick(job);
  JobProgress ended = job;
  ObservedJob seen{.seconds = base::to_seconds(base::monotonic_ns() - launch_ns_),
                   .ranges = seen_ranges};
  for (RankProgress& rank : ended.ranks) {
    rank.has_ended = true;
    seen.steps = std::max(seen.steps, rank.steps_ended);
  }
  ended.world_size = 0;  // nobody is still to come
  tick(ended);

  const wire::StepNumber untouched = wire::Progress::of(board_->progress).untouched;
  for (TrackedCapture& tracked : tracked_) {
    const wire::Window& window = window_of(tracked);
    // The step after a job's last one always looks as if it had begun.
    if (window.first_step > seen.steps && window.first_step >= untouched &&
        !tracked.capture.lead_in_step && !tracked.capture.end_ns) {
      tracked.has_begun = false;
    }
    if (!tracked.capture.end_ns && window.first_step != wire::at_once) {
      seen.unfinished.push_back(
          {tracked.capture.id, window.first_step, as_step(window.last_step), tracked.has_begun});
    }
    if (tracked.capture.end_ns && !tracked.has_begun && tracked.opener == Opener::start &&
        window.first_step != wire::at_once) {
      seen.stopped_before_begin.push_back(tracked.capture.id);
    }
    stop(tracked, model::ClosedBy::exit, true);
  }
  while (first_unsettled_ < tracked_.size()) {
    if (nsys_) nsys_->wait();
    tick(ended);
  }
  if (is_leader_without_ranks()) return;
  seen.has_window = !tracked_.empty();
  seen.has_trigger = board_->trigger_count > 0;
  std::ranges::move(describe_missed_captures(plan_, seen), std::back_inserter(notes_));
  check_choice_of_ranks();
  if (selections_[0].has_one_per_stage && selections_[0].is_all() && !job.ranks.empty()) {
    notes_.emplace_back(
        "--one-per-stage had no layout to go by, so all ranks were captured; give --pp and --tp.");
  }
}

}  // namespace trainprof::agent
