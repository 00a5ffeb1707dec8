#include "analysis/crash.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace trainprof::analysis {
namespace {

// A signal to the whole group can end a rank just before trainprof notes its own copy.
constexpr std::int64_t signal_lag_ns = 200 * base::ns_per_ms;

struct Death {
  int rank = 0;
  const model::Process* process = nullptr;  // null if it never connected
  model::ExitStatus exit;
  std::int64_t time_ns = 0;

  // Of deaths that were seen together, SIGTERM is a launcher's answer to another.
  auto order() const { return std::tuple(time_ns, exit.signal == SIGTERM, !exit.signal, rank); }
};

bool was_told_to_end(const model::Job& job, const model::Process& process, std::int64_t time_ns) {
  const int signal = process.exit.signal.value_or(0);
  const bool is_hard_death =
      signal != 0 && signal != SIGTERM && signal != SIGINT && signal != SIGHUP && signal != SIGQUIT;
  // The agent may see a death only after we have reacted to it.
  if (job.ending_ns && time_ns >= *job.ending_ns + (is_hard_death ? signal_lag_ns : 0)) return true;
  if (!job.interrupted_ns || time_ns + signal_lag_ns < *job.interrupted_ns) return false;
  if (is_hard_death && time_ns < *job.interrupted_ns) return false;
  const bool has_worked_on = process.last_event_ns > *job.interrupted_ns + signal_lag_ns;
  return !(is_hard_death && has_worked_on);
}

// A launcher answers one rank's failure by sending the others SIGTERM.
std::optional<Finding> blame_the_missing(const model::Attempt& attempt, const Death& first) {
  const std::vector<int> missing = attempt.missing_ranks();
  if (missing.empty() || first.process == nullptr || first.exit.signal != SIGTERM)
    return std::nullopt;
  return Finding{.kind = "crash",
                 .ranks = missing,
                 .message = fmt::format("{} {} probably failed before it could be recorded: the "
                                        "others were then ended with SIGTERM.",
                                        missing.size() == 1 ? "Rank" : "One of ranks",
                                        base::format_ranks(missing)),
                 .advice = "Look for that rank's error in the job's output."};
}

std::vector<Death> deaths_in(const model::Job& job, const model::Attempt& attempt) {
  std::vector<Death> deaths;
  for (const auto& [rank, process] : attempt.ranks) {
    const bool is_suspect = !process->exit.is_known() && job.exit_code.value_or(0) != 0;
    if (!process->end_ns || !(process->exit.is_failure() || is_suspect)) continue;
    // An interpreter can take longer to shut down than its peers take to fail.
    const std::int64_t time_ns = process->leaving_ns.value_or(*process->end_ns);
    if (was_told_to_end(job, *process, time_ns)) continue;
    deaths.push_back({rank, process, process->exit, time_ns});
  }
  std::ranges::sort(deaths, {}, &Death::order);
  return deaths;
}

std::string how(const model::ExitStatus& exit) {
  if (exit.signal) return fmt::format("was killed by {}", base::signal_name(*exit.signal));
  if (exit.code) return fmt::format("exited with status {}", *exit.code);
  return "ended without calling exit, perhaps by a signal";
}

std::string when(const model::Process& process) {
  std::string text;
  if (process.last_step > 0) text += fmt::format(" after step {}", process.last_step);
  if (!process.open_ranges.empty()) {
    text +=
        fmt::format(", inside the range \"{}\"", base::shortened(process.open_ranges.back(), 60));
  }
  return text;
}

std::string advice_for(const model::ExitStatus& exit) {
  if (exit.signal == SIGKILL)
    return "SIGKILL often means that memory ran out: see dmesg, or the scheduler's log.";
  if (exit.signal == SIGTERM)
    return "Something told it to end: the launcher, a scheduler or a user.";
  return "Look for that rank's error in the job's output.";
}

}  // namespace

std::optional<Finding> find_crash(const model::Job& job, const model::Attempt& attempt,
                                  bool is_last) {
  std::vector<Death> deaths = deaths_in(job, attempt);
  const auto& spawned = job.first_failure;
  if (is_last && spawned &&
      std::ranges::find(deaths, spawned->rank, &Death::rank) == deaths.end()) {
    const auto recorded = attempt.ranks.find(spawned->rank);
    deaths.insert(deaths.begin(),
                  {spawned->rank, recorded == attempt.ranks.end() ? nullptr : recorded->second,
                   spawned->exit});
  }
  if (deaths.empty()) return std::nullopt;

  const Death& first = deaths.front();
  if (auto finding = blame_the_missing(attempt, first)) return finding;
  Finding finding{.kind = "crash", .ranks = {first.rank}, .advice = advice_for(first.exit)};
  finding.cause = first.exit.signal ? base::signal_name(*first.exit.signal) : "exit";
  finding.message = fmt::format("Rank {}{} {}{}{}.", first.rank,
                                first.process ? fmt::format(" ({})", first.process->host) : "",
                                attempt.world_size > 1 ? "was the first to die: it " : "",
                                how(first.exit), first.process ? when(*first.process) : "");
  if (deaths.size() > 1) {
    finding.message += fmt::format(" {} followed.", base::counted(deaths.size() - 1, "other rank"));
  }
  if (first.process && first.process->last_step > 0) {
    finding.steps = {first.process->last_step + 1, first.process->last_step + 1};
  }
  return finding;
}

}  // namespace trainprof::analysis
