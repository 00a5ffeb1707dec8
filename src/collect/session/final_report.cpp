#include "session/final_report.hpp"

#include <poll.h>

#include <future>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/variables.hpp"
#include "config/values.hpp"
#include "model/forwarding_sink.hpp"
#include "recording/run_files.hpp"
#include "recording/run_reader.hpp"
#include "report/terminal.hpp"
#include "session/live_metrics.hpp"

namespace trainprof::session {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ReportClock = std::chrono::steady_clock;

// A run within all of these is reported in about a second.
constexpr std::uintmax_t small_run_bytes = 8 << 20;
constexpr std::uintmax_t least_file_bytes = 16 << 10;  // for the time that opening one takes

// The signal may be the one that ended the job, and a tiny run's report takes no longer than this.
constexpr auto grace_after_signal = 500ms;
// For the verdict on the latest steps, beyond the deadline. On one node it takes milliseconds, and
// only a busy machine could make it late.
constexpr auto verdict_grace_with_nodes = 1s;
constexpr auto verdict_grace_alone = 5s;
constexpr auto report_poll_period = 20ms;
constexpr auto folder_check_period = 500ms;

// Runs work on a thread, which is detached if it is still running at destruction.
class BackgroundTask {
 public:
  explicit BackgroundTask(std::function<void()> work) {
    std::packaged_task<void()> task(
        [work = std::move(work)] { base::say_if_fails(std::cref(work)); });
    done_ = task.get_future();
    thread_ = std::thread(std::move(task));
  }
  ~BackgroundTask() { is_done() ? thread_.join() : thread_.detach(); }
  BackgroundTask(const BackgroundTask&) = delete;
  BackgroundTask& operator=(const BackgroundTask&) = delete;

  bool is_done(ReportClock::duration within = {}) const {
    return done_.wait_for(within) == std::future_status::ready;
  }

 private:
  std::future<void> done_;
  std::thread thread_;
};

// The verdicts that the two report threads have produced so far.
struct Draft {
  std::string best_verdict() {
    const std::lock_guard lock(mutex);
    return whole_verdict.empty() ? recent_verdict : whole_verdict;
  }

  std::atomic<bool> is_large = false;
  std::mutex mutex;
  std::string whole_verdict;
  std::string recent_verdict;
};

// The job may keep files of its own beside the run's.
bool has_few_bytes(const recording::RunPaths& run) {
  std::uintmax_t bytes = 0;
  std::error_code ignored;
  for (const fs::path& folder :
       recording::matching(run.root / ".", "@(recording|capture-*|requeue-*)")) {
    for (fs::recursive_directory_iterator entry(folder, ignored), end; entry != end;
         entry.increment(ignored)) {
      if (!entry->is_regular_file(ignored)) continue;
      const std::uintmax_t size = entry->file_size(ignored);
      bytes += ignored ? least_file_bytes : std::max(size, least_file_bytes);
      if (bytes > small_run_bytes) return false;
    }
  }
  return true;
}

std::uint64_t stored_events(const model::RecordedJob& run) {
  std::uint64_t events = 0;
  for (const model::Process& process : run.processes) events += process.total().stored;
  return events;
}

class SampleCounter final : public model::ForwardingSink {
 public:
  SampleCounter(model::EventSink& next, std::function<void(std::uint64_t)> count)
      : ForwardingSink(next), count_(std::move(count)) {}

  void on_samples(const model::SampleBatch& batch) override {
    count_(batch.samples.size());
    ForwardingSink::on_samples(batch);
  }

 private:
  std::function<void(std::uint64_t)> count_;
};

void report_whole(const FinalReport& report, const recording::PinnedFolder& whole,
                  const recording::RunPaths& own, Draft& draft) {
  draft.is_large = stored_events(report.own) > small_run_events || !has_few_bytes(whole.named());
  model::RecordedJob run = recording::open_finished_run(own, report.own.job, report.own.processes);
  watch_size(run, draft.is_large);
  report.reporter.write(whole, std::move(run), [&](std::string verdict) {
    const std::lock_guard lock(draft.mutex);
    draft.whole_verdict = std::move(verdict);
  });
}

void report_recent(const FinalReport& report, Draft& draft) {
  model::RecordedJob run = report.recent(report.steps_kept);
  run.is_live =
      std::ranges::any_of(run.job.nodes, [](const auto& node) { return !node.exit_code; });
  run.job.captures.clear();  // their events are not in memory
  const bool has_all = std::ranges::all_of(
      run.processes, [&](const auto& each) { return each.last_step <= report.steps_kept; });
  const std::string verdict = fmt::format(
      "\nFrom {}, without lines of code, ranges and kernels:\n\n{}",
      has_all ? "the steps alone" : "each rank's last " + base::counted(report.steps_kept, "step"),
      report::terminal_summary(analyse_latest_steps(run, report.steps_kept), std::nullopt,
                               {base::Colours(report.reporter.fd)}));
  const std::lock_guard lock(draft.mutex);
  draft.recent_verdict = verdict;
}

// An earlier launch's report would pass for this one's, if that is cut short.
void remove_stale_report(recording::RunFolder& folder) {
  ::unlink(folder.whole().own_summary().c_str());
  ::unlink(folder.whole().own_page().c_str());
}

// Standard error may be a pipe that nobody reads. False if it still waits when told to end.
bool print(int fd, std::string text, const std::function<bool()>& is_interrupted) {
  const BackgroundTask printing([fd, text = std::move(text)] { base::write_all(fd, text); });
  while (!printing.is_done(report_poll_period)) {
    if (!is_interrupted()) continue;
    pollfd output{fd, POLLOUT, 0};
    return ::poll(&output, 1, 0) > 0 && printing.is_done(grace_after_signal);
  }
  return true;
}

}  // namespace

void watch_size(model::RecordedJob& run, std::atomic<bool>& is_large) {
  const auto count = [&is_large,
                      total = std::make_shared<std::atomic<std::uint64_t>>()](std::uint64_t more) {
    if (total->fetch_add(more) + more > small_run_events) is_large = true;
  };
  count(stored_events(run));
  run.replay = [count, replay = std::move(run.replay)](const model::Process& process,
                                                       model::EventSink& sink) {
    SampleCounter counter(sink, count);
    replay(process, counter);
  };
}

config::ReportMode report_mode(const config::Settings& settings) {
  try {
    return settings.report ? *settings.report
                           : config::parse_named<config::ReportMode>(
                                 base::variable_or("TRAINPROF_REPORT", "auto"));
  } catch (const base::Error& error) {
    throw base::Error("TRAINPROF_REPORT: {}", error.what());
  }
}

bool write_final_report(FinalReport given, recording::RunStore& store) {
  using enum config::ReportMode;
  const auto report = std::make_shared<const FinalReport>(std::move(given));
  const auto draft = std::make_shared<Draft>();
  std::optional<ReportClock::time_point> signalled;
  const auto is_signalled = [&] {
    if (!signalled && report->is_interrupted()) signalled = ReportClock::now();
    return signalled.has_value();
  };

  if (store.paths().launch()) store.attempt(remove_stale_report);
  // Pinned before the store looks whether the folder is still ours.
  const auto home = std::make_shared<std::optional<recording::PinnedFolder>>();
  if (report->mode != none && !store.local()) {
    store.attempt([home](const recording::RunFolder& folder) { home->emplace(folder.whole()); });
    store.tick();
  }
  // A local folder has this node's files alone.
  const std::optional<recording::RunPaths> local = store.local();
  std::optional<BackgroundTask> whole;
  if (report->mode != none && !(local && report->has_other_nodes)) {
    whole.emplace([report, draft, home, local, own = store.paths()] {
      if (local) {
        report_whole(*report, recording::PinnedFolder({local->root}), *local, *draft);
      } else if (*home) {
        report_whole(*report, **home, own, *draft);
      }
    });
  }
  std::optional<BackgroundTask> recent;
  const auto begin_recent = [&] {
    if (!recent && report->recent && report->mode != none)
      recent.emplace([report, draft] { report_recent(*report, *draft); });
  };
  for (auto checked = ReportClock::now(); whole && !whole->is_done(report_poll_period);) {
    const ReportClock::time_point now = ReportClock::now();
    if (is_signalled() && now - signalled.value() > grace_after_signal) break;
    if (report->mode == automatic && draft->is_large) {
      begin_recent();
      if (now > report->deadline) break;
    } else if (!local && now - checked > folder_check_period) {
      store.tick();
      if (store.is_stalled()) break;
      checked = ReportClock::now();
    }
  }

  const bool is_whole = whole && whole->is_done();
  if (draft->best_verdict().empty() && !signalled) {
    begin_recent();
    const auto time_left = std::max(report->deadline - ReportClock::now(), {});
    if (recent) {
      recent->is_done(time_left +
                      (report->has_other_nodes ? verdict_grace_with_nodes : verdict_grace_alone));
    }
  }
  std::string text = draft->best_verdict();
  if (!is_whole) {
    const fs::path run =
        report->has_other_nodes ? store.whole().root : store.local().value_or(store.whole()).root;
    text += fmt::format("trainprof: for the full report, run: trainprof report {}\n",
                        base::printable(run.string()));
  }
  return print(report->reporter.fd, std::move(text), is_signalled) &&
         (!whole || whole->is_done()) && (!recent || recent->is_done());
}

}  // namespace trainprof::session
