#include "base/processes.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <iterator>
#include <map>
#include <sstream>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace trainprof::base {
namespace {

// From the third on.
std::vector<std::string> stat_fields(pid_t pid) {
  const std::string text = read_file(fmt::format("/proc/{}/stat", pid), 4096).value_or("");
  // The program's name, in parentheses, may hold anything.
  std::istringstream rest(text.substr(text.rfind(')') + 1));
  return {std::istream_iterator<std::string>(rest), {}};
}

}  // namespace

std::optional<ProcessStat> stat_process(pid_t pid) {
  const std::vector<std::string> fields = stat_fields(pid);
  if (fields.size() < 18) return std::nullopt;
  const auto field = [&](std::size_t number) {  // as numbered in proc(5)
    return number - 3 < fields.size()
               ? static_cast<int>(parse_whole_number(fields[number - 3]).value_or(0))
               : 0;
  };
  // The first thread may be a zombie while others still run.
  const bool has_ended = (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1;
  return ProcessStat{pid,
                     field(4),
                     field(5),
                     fields[0] == "T",
                     has_ended,
                     field(52),
                     fields.size() > 38 - 3 && fields[38 - 3] == "-1"};
}

std::optional<double> process_age_seconds(pid_t pid) {
  constexpr std::size_t start_time_field = 22 - 3;
  const std::vector<std::string> fields = stat_fields(pid);
  if (fields.size() <= start_time_field) return std::nullopt;
  const auto ticks = parse_whole_number(fields[start_time_field]).value_or(0);
  timespec now{};
  // Some sandboxes give 0 for every process.
  if (ticks == 0 || ::clock_gettime(CLOCK_BOOTTIME, &now) != 0) return std::nullopt;
  return static_cast<double>(now.tv_sec) + to_seconds(now.tv_nsec) -
         static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

std::vector<ProcessStat> living_descendants(pid_t spared) {
  std::multimap<pid_t, ProcessStat> by_parent;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = parse_whole_number(entry.path().filename().native());
    const auto stat = pid ? stat_process(static_cast<pid_t>(*pid)) : std::nullopt;
    if (stat && !stat->has_ended && stat->pid != spared) by_parent.emplace(stat->parent, *stat);
  }
  std::vector<ProcessStat> found;
  for (std::size_t next = 0; next <= found.size(); ++next) {
    const pid_t parent = next == 0 ? ::getpid() : found[next - 1].pid;
    while (auto child = by_parent.extract(parent)) found.push_back(child.mapped());
  }
  return found;
}

std::string signal_name(int signal) {
  // sigabbrev_np would need glibc 2.32.
  static const std::map<int, const char*> names{
      {SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},
      {SIGTRAP, "TRAP"}, {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},
      {SIGKILL, "KILL"}, {SIGUSR1, "USR1"}, {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"},
      {SIGPIPE, "PIPE"}, {SIGTERM, "TERM"}, {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}};
  const auto found = names.find(signal);
  return found == names.end() ? fmt::format("signal {}", signal)
                              : fmt::format("SIG{}", found->second);
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

}  // namespace trainprof::base
