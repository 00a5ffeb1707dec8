#include "report/terminal.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/missing_rank.hpp"
#include "analysis/straggler.hpp"
#include "base/text.hpp"
#include "report/gpu_lines.hpp"
#include "report/hang_output.hpp"
#include "report/node_output.hpp"
#include "report/reading_lines.hpp"
#include "report/terminal_tables.hpp"
#include "report/throughput_lines.hpp"

namespace trainprof::report {
namespace {

using analysis::RankResult;

constexpr std::size_t max_notes = 5;

std::string line(std::string_view text) { return base::wrapped(base::printable(text)); }

bool is_recorded(const RankResult& rank) { return rank.state != model::RankState::missing; }
bool has_steps(const RankResult& rank) { return rank.steps.has_value(); }

constexpr std::string_view no_steps =
    "No straggler can be named without steps. They come from a PyTorch optimizer, from "
    "--step-range NAME, or from the API's step call.";

std::vector<std::string> answers(const analysis::Result& result) {
  const analysis::AttemptResult& attempt = result.main;
  std::vector<std::string> paragraphs;
  const int exit_code = result.job.exit_code.value_or(0);
  const bool has_crash = !attempt.findings.empty() && attempt.findings.front().kind == "crash";
  if (exit_code != 0 && !has_crash && !result.job.interrupted_ns) {
    paragraphs.push_back(
        line(fmt::format("The job's command failed with status {}{}{}.", exit_code,
                         exit_code > 128 && exit_code <= 128 + 64
                             ? fmt::format(" ({})", base::signal_name(exit_code - 128))
                             : "",
                         std::ranges::any_of(attempt.ranks, is_recorded)
                             ? ", and no recorded rank had failed before it"
                             : "")));
  }
  // In a job that ended early, that is the likelier reason for a rank to be missing.
  const std::string how_to_connect = exit_code == 0 ? line(analysis::how_ranks_connect) : "";
  for (const analysis::Finding& finding : attempt.findings) {
    paragraphs.push_back(line(finding.message) +
                         (finding.kind == "missing_rank" ? how_to_connect : line(finding.advice)));
  }
  paragraphs.push_back(gpu_verdict(result));
  if (attempt.ranks.empty()) {
    paragraphs.push_back(
        line(result.is_live ? "No rank has connected yet." : "No rank was recorded.") +
        how_to_connect);
  } else if (attempt.no_straggler) {
    paragraphs.push_back(line(*attempt.no_straggler));
  } else if (std::ranges::any_of(attempt.ranks, is_recorded) &&
             std::ranges::none_of(attempt.ranks, has_steps)) {
    paragraphs.push_back(line(no_steps));
  }
  return paragraphs;
}

std::string how_to_trace_more_steps(const analysis::Result& result) {
  const auto is_of_pytorch = [](const analysis::CaptureResult& each) {
    return each.capture.backend == "kineto";
  };
  return line(std::ranges::any_of(result.captures, is_of_pytorch)
                  ? "Raise `active` in the schedule of torch.profiler, and trace again."
                  : "Trace more steps.");
}

// Traces are often kept for a few ranks, so those absent are no fault, and wait for the last line.
std::vector<std::string> answers_from_traces(const analysis::Result& result) {
  const analysis::AttemptResult& attempt = result.main;
  std::vector<std::string> paragraphs;
  for (const analysis::Finding& finding : attempt.findings) {
    if (finding.kind != "missing_rank")
      paragraphs.push_back(line(finding.message) + line(finding.advice));
  }
  const auto has_gpu = [](const RankResult& rank) { return rank.gpu.times.has_value(); };
  const bool has_findings = !paragraphs.empty();
  paragraphs.push_back(
      std::ranges::any_of(attempt.ranks, has_gpu)
          ? gpu_verdict(result)
          : line("GPU activity was not measured: there is no kernel, copy or memset."));
  if (has_findings || std::ranges::count_if(attempt.ranks, is_recorded) < 2) return paragraphs;
  if (attempt.no_straggler) {
    paragraphs.push_back(line(*attempt.no_straggler));
    if (attempt.no_straggler->starts_with(analysis::too_few_steps))
      paragraphs.back() += how_to_trace_more_steps(result);
  } else if (std::ranges::none_of(attempt.ranks, has_steps)) {
    paragraphs.push_back(
        line("No straggler can be named without steps. They come from ProfilerStep ranges, or "
             "ranges named step."));
  }
  return paragraphs;
}

std::string describe_absent(const std::vector<RankResult>& ranks) {
  std::vector<int> absent;
  for (const RankResult& rank : ranks) {
    if (!is_recorded(rank)) absent.push_back(rank.rank);
  }
  if (absent.empty()) return "";
  return fmt::format(" Rank{} {} {} absent.", absent.size() == 1 ? "" : "s",
                     base::format_ranks(absent), absent.size() == 1 ? "is" : "are");
}

std::string describe_losses(const std::vector<RankResult>& ranks, bool is_imported) {
  std::uint64_t dropped = 0;
  std::vector<int> dropping;
  std::vector<int> unknown;
  for (const RankResult& rank : ranks) {
    dropped += rank.dropped.value_or(0);
    if (rank.dropped.value_or(0) > 0) dropping.push_back(rank.rank);
    if (!rank.dropped && is_recorded(rank)) unknown.push_back(rank.rank);
  }
  const auto on = [](const std::vector<int>& which) {
    return fmt::format("on rank{} {}", which.size() == 1 ? "" : "s", base::format_ranks(which));
  };
  std::string text;
  if (dropped > 0)
    text += fmt::format(", {} dropped {}", base::counted(dropped, "event"), on(dropping));
  if (!unknown.empty()) text += fmt::format(", an unknown number of events lost {}", on(unknown));
  // A trace does not say what its profiler dropped.
  return text.empty() && !is_imported && std::ranges::any_of(ranks, is_recorded)
             ? ", no events dropped"
             : text;
}

std::string closing_lines(const analysis::Result& result,
                          const std::optional<std::string>& location) {
  const bool is_imported = result.job.is_imported;
  std::string text = is_imported ? "" : capture_lines(result.captures);
  for (std::size_t i = 0; i < std::min(result.notes.size(), max_notes); ++i)
    text += line(result.notes[i]);
  if (result.notes.size() > max_notes) {
    text += fmt::format("The JSON report has {}.\n",
                        base::counted(result.notes.size() - max_notes, "more note"));
  }
  const std::vector<RankResult>& ranks = result.main.ranks;
  std::string last;
  if (result.is_live) last += "The job is still running. ";
  if (result.job.interrupted_ns) last += "The job was told to end. ";
  if (!ranks.empty()) {
    last += fmt::format(
        "{} of {} {}{}.{}", base::format_count(std::ranges::count_if(ranks, is_recorded)),
        base::counted(ranks.size(), "rank"), is_imported ? "read" : "recorded",
        describe_losses(ranks, is_imported), is_imported ? describe_absent(ranks) : "");
  }
  if (!last.empty()) text += line(last);
  if (location) text += fmt::format("Report: {}\n", base::printable(*location));
  return text;
}

}  // namespace

std::string terminal_summary(const analysis::Result& result,
                             const std::optional<std::string>& location) {
  std::vector<std::string> paragraphs =
      result.job.is_imported ? answers_from_traces(result) : answers(result);
  paragraphs.push_back(hang_lines(result));
  paragraphs.push_back(step_table(result.main));
  paragraphs.push_back(gpu_table(result.main));
  paragraphs.push_back(throughput_lines(result));
  paragraphs.push_back(reading_lines(result.main));
  paragraphs.push_back(longest_kernels(result.main));
  paragraphs.push_back(longest_collectives(result.main));
  paragraphs.push_back(longest_ranges(result.main));
  paragraphs.push_back(node_lines(result));
  paragraphs.push_back(closing_lines(result, location));
  std::erase(paragraphs, "");
  return fmt::format("{}", fmt::join(paragraphs, "\n"));
}

}  // namespace trainprof::report
