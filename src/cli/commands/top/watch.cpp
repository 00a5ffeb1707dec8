#include "commands/top/watch.hpp"

#include <sys/eventfd.h>

#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "commands/live_summary.hpp"
#include "commands/top/state.hpp"
#include "control/client.hpp"
#include "recording/manifest.hpp"
#include "recording/run_folder.hpp"

namespace trainprof::commands {
namespace {

bool is_gone(const std::string& session) {
  try {
    control::choose_session(session);
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

AsyncClient::Answer answer_to(const std::string& session, const control::Request& request) {
  try {
    return {request, control::ask(session, request)};
  } catch (const std::exception& error) {
    return {.request = request, .error = error.what(), .is_gone = is_gone(session)};
  }
}

constexpr std::int64_t message_ns = 10 * base::ns_per_second;

std::optional<int> stored_exit_code(const std::string& run) {
  try {
    return recording::read_manifest(recording::RunPaths{run}.manifest()).exit_code;
  } catch (const std::exception&) {
    return std::nullopt;  // The run may be on another host's disk.
  }
}

}  // namespace

struct AsyncClient::Shared {
  std::string session;
  base::Fd event{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::vector<Answer> answers;
};

AsyncClient::AsyncClient(std::string session) : shared_(std::make_shared<Shared>()) {
  if (!shared_->event) throw base::Error("cannot make an eventfd: {}", base::describe_errno());
  shared_->session = std::move(session);
}

void AsyncClient::ask(const control::Request& request) {
  std::thread([shared = shared_, request] {
    Answer answer = answer_to(shared->session, request);
    const std::lock_guard lock(shared->mutex);
    shared->answers.push_back(std::move(answer));
    ::eventfd_write(shared->event.get(), 1);
  }).detach();
}

int AsyncClient::fd() const { return shared_->event.get(); }

std::vector<AsyncClient::Answer> AsyncClient::take() {
  const std::lock_guard lock(shared_->mutex);
  eventfd_t count = 0;
  ::eventfd_read(shared_->event.get(), &count);
  return std::exchange(shared_->answers, {});
}

TopWatch::TopWatch(const std::string& session)
    : state{.session = session},
      client_(session),
      next_tick_ns_(base::monotonic_ns()),
      answered_ns_(next_tick_ns_) {}

void TopWatch::take_status(AsyncClient::Answer& answer) {
  awaits_status_ = false;
  state.last_error = answer.error;
  if (!answer.status) {
    has_ended_ = answer.is_gone;
    if (!state.status && !has_ended_) throw base::Error("{}", answer.error);
    return;
  }
  answered_ns_ = base::monotonic_ns();
  has_ended_ = answer.status->exit_code.has_value();
  if (!answer.status->suspended) output_ = answer.status->output;
  state.session = answer.status->session;
  state.status = std::move(answer.status);
}

void TopWatch::take_reply(const AsyncClient::Answer& answer) {
  if (status_options(answer.request).with_activity) {
    awaits_stacks_ = false;
    state.stacks = !answer.status             ? answer.error
                   : answer.status->suspended ? suspended_sentence(*answer.status)
                                              : stack_lines(*answer.status);
    if (state.stacks.empty()) state.stacks = "No rank has told where it is.";
    return;
  }
  pending_verb_ = {};
  state.message = answer.status ? describe_outcome(answer.request, *answer.status) : answer.error;
  message_end_ns_ = base::monotonic_ns() + message_ns;
  if (answer.status && state.status) {
    state.status->capture = answer.status->capture;
    state.status->capturing = answer.status->capturing;
  }
}

bool TopWatch::update() {
  bool has_news = false;
  for (AsyncClient::Answer& answer : client_.take()) {
    has_news = has_news || (status_options(answer.request).with_metrics && answer.status);
    status_options(answer.request).with_metrics ? take_status(answer) : take_reply(answer);
  }
  const std::int64_t now_ns = base::monotonic_ns();
  state.silent_seconds = base::to_seconds(now_ns - answered_ns_);
  if (pending_verb_.empty() && now_ns > message_end_ns_) state.message.clear();
  if (now_ns < next_tick_ns_ || has_ended_) return has_news;
  next_tick_ns_ = now_ns + base::ns_per_second;
  if (!std::exchange(awaits_status_, true)) client_.ask(control::GetStatus{.with_metrics = true});
  return has_news || state.is_stale();
}

int TopWatch::timeout_ms() const {
  const std::int64_t left_ns = std::max<std::int64_t>(0, next_tick_ns_ - base::monotonic_ns());
  return static_cast<int>(left_ns / base::ns_per_ms) + 1;
}

void TopWatch::control_capture(const control::Request& request) {
  if (!pending_verb_.empty()) return;
  pending_verb_ = verb_of(request);
  state.message = control::is<control::StartCapture>(request) ? "Starting a capture..."
                                                              : "Stopping the capture...";
  client_.ask(request);
}

void TopWatch::show_stacks() {
  show_page(TopPage::stacks);
  state.stacks = "Asking the ranks where they are...";
  if (!std::exchange(awaits_stacks_, true)) client_.ask(control::GetStatus{.with_activity = true});
}

void TopWatch::show_page(TopPage page) {
  state.page = page;
  state.scroll = 0;
}

void TopWatch::press(std::string_view key, std::size_t page_rows) {
  constexpr std::size_t beyond_the_end = SIZE_MAX / 2;
  std::size_t& scroll = state.scroll;
  if (key == "c") control_capture(control::StartCapture{});
  if (key == "x") control_capture(control::StopCapture{});
  if (key == "s") show_stacks();
  if (key == "f") show_page(state.page == TopPage::findings ? TopPage::ranks : TopPage::findings);
  if (key == "l") show_page(state.page == TopPage::lines ? TopPage::ranks : TopPage::lines);
  if (key == "r" || key == "escape") show_page(TopPage::ranks);
  if (key == "j" || key == "down") ++scroll;
  if (key == "k" || key == "up") scroll -= std::min<std::size_t>(scroll, 1);
  if (key == " " || key == "page down") scroll += page_rows;
  if (key == "b" || key == "page up") scroll -= std::min(scroll, page_rows);
  if (key == "g" || key == "home") scroll = 0;
  if (key == "G" || key == "end") scroll = beyond_the_end;
}

std::string TopWatch::last_line() const {
  std::optional<int> exit_code = state.status ? state.status->exit_code : std::nullopt;
  if (!exit_code && !output_.empty()) exit_code = stored_exit_code(output_);
  return base::printable(fmt::format("Session {} has ended{}.{}", state.session,
                                     exit_code ? fmt::format(" with status {}", *exit_code) : "",
                                     output_.empty() ? "" : " Run: " + output_));
}

}  // namespace trainprof::commands
