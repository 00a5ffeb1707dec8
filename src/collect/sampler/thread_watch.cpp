#include "sampler/thread_watch.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>

#include "base/files.hpp"
#include "base/text.hpp"

namespace trainprof::sampler {
namespace {

using model::ThreadState;

std::string thread_file(pid_t pid, pid_t thread, std::string_view name) {
  return fmt::format("/proc/{}/task/{}/{}", pid, thread, name);
}

// Nothing for a call that may be on a pipe or a socket as well as on a file.
std::optional<ThreadState> state_in_call(long call, std::uint64_t first_argument) {
  switch (call) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return ThreadState::sleeping;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:  // time.sleep() before 3.11
      return first_argument == 0 ? ThreadState::sleeping : ThreadState::blocked;
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_getdents64:
      return ThreadState::waiting_for_disk;
    case -1:  // a page fault
    case SYS_openat:
    case SYS_close:
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
      return std::nullopt;
    default:
      return ThreadState::blocked;
  }
}

// Its ids, from our namespace to its own.
std::vector<pid_t> ids_in_namespaces(const std::filesystem::path& folder) {
  constexpr std::string_view label = "\nNSpid:";
  const std::string status = base::read_file(folder / "status", 16384).value_or("");
  const std::size_t found = status.find(label);
  if (found == std::string::npos) return {};
  std::string_view line = std::string_view(status).substr(found + label.size());
  line = line.substr(0, line.find('\n'));
  std::vector<pid_t> ids;
  while (!line.empty()) ids.push_back(static_cast<pid_t>(take_number(line)));
  return ids;
}

}  // namespace

ThreadWatch::ThreadWatch(pid_t pid, pid_t thread)
    : schedstat_(thread_file(pid, thread, "schedstat")),
      syscall_(thread_file(pid, thread, "syscall")),
      stat_(thread_file(pid, thread, "stat")) {}

bool ThreadWatch::has_run(std::int64_t now_ns, bool was_running) {
  constexpr std::int64_t queue_period_ns = 30'000'000;
  if (was_running && now_ns < read_ns_ + queue_period_ns) return true;
  read_ns_ = now_ns;
  std::array<char, 96> buffer;
  std::string_view text = schedstat_.read(buffer);
  const std::array now{take_number(text), take_number(text), take_number(text)};
  const auto before = std::exchange(counters_, now);
  if (before && now[1] > (*before)[1])
    unassigned_queue_ns_ += static_cast<std::int64_t>(now[1] - (*before)[1]);
  return was_running || now[2] == 0 || now != before;
}

// The kernel calls both "running", but counts the time in the queue. That is dealt out to samples.
ThreadState ThreadWatch::running_or_queued(std::int64_t weight_ns) {
  constexpr int most_samples_owed = 8;
  if (2 * unassigned_queue_ns_ <= weight_ns) return ThreadState::running;
  unassigned_queue_ns_ = std::min(unassigned_queue_ns_ - weight_ns, most_samples_owed * weight_ns);
  return ThreadState::waiting_for_cpu;
}

ThreadWatch::State ThreadWatch::scheduled_state(std::int64_t weight_ns,
                                                ThreadState if_uninterruptible) {
  std::array<char, 128> buffer;
  const std::string_view text = stat_.read(buffer);
  if (text.empty()) return {.has_ended = errno == ESRCH || errno == ENOENT};
  const std::size_t place = text.rfind(") ") + 2;
  const char letter = place < text.size() ? text[place] : '?';
  if (letter == 'R') return {running_or_queued(weight_ns)};
  return {letter == 'D' ? if_uninterruptible : ThreadState::blocked, 0, letter == 'Z'};
}

ThreadWatch::State ThreadWatch::state(std::int64_t weight_ns) {
  std::array<char, 192> buffer;
  std::string_view text = syscall_.read(buffer);
  if (text.empty()) return scheduled_state(weight_ns, ThreadState::blocked);
  if (text.starts_with("running")) return {running_or_queued(weight_ns)};
  const bool is_in_call = !text.starts_with('-');
  const auto call = static_cast<long>(take_number(text));
  const std::uint64_t argument = take_number(text, 16);
  if (call == SYS_futex) return {ThreadState::blocked, argument};
  if (const auto state = state_in_call(is_in_call ? call : -1, argument)) return {*state};
  return scheduled_state(weight_ns, ThreadState::waiting_for_disk);
}

std::optional<pid_t> find_thread(pid_t pid, pid_t own_id) {
  const std::filesystem::path folder = fmt::format("/proc/{}", pid);
  std::error_code ignored;
  if (std::filesystem::exists(thread_file(pid, own_id, ""), ignored)) return own_id;
  if (own_id <= 0 || ids_in_namespaces(folder).size() < 2) return std::nullopt;
  for (std::filesystem::directory_iterator task(folder / "task", ignored), end; task != end;
       task.increment(ignored)) {
    const std::vector<pid_t> ids = ids_in_namespaces(task->path());
    if (!ids.empty() && ids.back() == own_id) return ids.front();
  }
  return std::nullopt;
}

}  // namespace trainprof::sampler
