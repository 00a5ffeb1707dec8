// `report`, `diff` and `export`, which read runs and traces.
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "analysis/analyse.hpp"
#include "analysis/diff/compare.hpp"
#include "analysis/result.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/screen.hpp"
#include "base/text.hpp"
#include "commands/arguments.hpp"
#include "commands/commands.hpp"
#include "commands/inputs.hpp"
#include "config/options.hpp"
#include "control/client.hpp"
#include "exporters/export.hpp"
#include "exporters/formats.hpp"
#include "exporters/stack_export.hpp"
#include "page/page.hpp"
#include "recording/manifest.hpp"
#include "recording/run_folder.hpp"
#include "report/csv.hpp"
#include "report/diff_output.hpp"
#include "report/json.hpp"
#include "report/terminal.hpp"
#include "telemetry/aggregate.hpp"
#include "telemetry/samples.hpp"

namespace trainprof::commands {
namespace {

// The value of --csv that means standard output.
inline constexpr std::string_view standard_output = "-";

bool is_earlier_csv(const std::filesystem::path& file) {
  return base::read_file(file, 64).value_or("").find("rank,hostname,state,") <= 3;  // after a BOM
}

void check_csv(const Invocation& call) {
  if (!call.csv) return;
  if (*call.csv != standard_output) {
    exporters::check_replaceable(*call.csv, with_their_runs(call.paths), "--csv", is_earlier_csv);
  } else if (call.json || !call.select.empty()) {
    throw base::Error(
        "--csv - takes standard output; name a file, or leave out --json and --select");
  }
}

void check_html(const Invocation& call) {
  if (!call.html) return;
  if (call.html->empty() || *call.html == "-")
    throw base::Error("--html needs a file's name, such as report.html");
  const auto place_of = [](const std::string& file) {
    std::error_code ignored;
    return std::filesystem::absolute(file, ignored).lexically_normal();
  };
  if (call.csv && place_of(*call.csv) == place_of(*call.html))
    throw base::Error("--csv and --html both name {}; give each its own file", *call.html);
  exporters::check_replaceable(*call.html, with_their_runs(call.paths), "--html", page::is_page);
}

// Throws Error if a file may not be written there. Called before the inputs are read, which can
// take minutes.
void check_output_files(const Invocation& call) {
  check_csv(call);
  check_html(call);
}

void write_csv(const std::string& file, const analysis::Result& result) {
  std::size_t left_out = 0;
  const auto write_to = [&](std::ostream& out) { left_out = report::write_csv(out, result); };
  file == standard_output ? write_to(std::cout) : base::replace_file(file, write_to);
  if (left_out == 0) return;
  base::say(fmt::format("the CSV has only the longest timers; --json has {}",
                        base::counted(left_out, "more timer")));
}

// Says where the page of --html is; empty without one.
std::string page_line(const Invocation& call) {
  return call.html ? fmt::format("Report: {}\n", base::printable(*call.html)) : "";
}

void write(const Invocation& call, const page::Subject& subject,
           const std::function<std::string()>& summary,
           std::map<int, std::string> stored_entries = {}) {
  const analysis::Result& result = subject.result;
  const report::Selection selection =
      report::resolve_selection(result.main.ranks, report::parse_selection(call.select));
  if (call.html) page::write_page(*call.html, subject);
  if (call.csv) write_csv(*call.csv, result);
  if (call.csv == standard_output) return;
  if (call.json) {
    report::write_json(std::cout, result, {selection, std::move(stored_entries)});
  } else if (selection.empty()) {
    std::cout << summary();
  } else {
    std::cout << report::selection_table(result.main.ranks, selection)
              << report::note_lines(result);
  }
}

void report_telemetry(const Invocation& call, const telemetry::Files& files) {
  if (call.samples) throw base::Error("--samples needs a run; these are telemetry files");
  if (call.attempt) throw base::Error("--attempt needs a run; these are telemetry files");
  telemetry::Aggregate all = telemetry::aggregate(files);
  if (config::named_values(call.settings) != config::named_values({})) {
    all.result.notes.emplace_back(
        "The model and layout options are not applied: they need a run or traces.");
  }
  const page::Subject subject{std::move(all.result), call.paths};
  const auto summary = [&] {
    return report::telemetry_summary(subject.result, view_of(call)) + page_line(call);
  };
  write(call, subject, summary, std::move(all.stored_entries));
}

// Asks a live session to write what it holds, so that the report is up to date.
void flush_if_live(const recording::RunPaths& run) {
  if (!base::is_locked(run.reserve())) return;
  try {
    if (const auto session = recording::read_manifest(run.manifest()).session)
      control::ask(*session, control::Flush{});
  } catch (const base::Error&) {
    return;  // It is suspended, or another user's or host's; its files are at most a second old.
  }
}

Inputs open_with_hint(const std::vector<std::string>& paths) {
  try {
    return open_inputs(paths, importers::Detail::analysis);
  } catch (const base::Error& error) {
    const auto hint = paths.size() == 1 ? telemetry::folder_hint(paths.front()) : std::nullopt;
    if (!hint) throw;
    throw base::Error("{}. {}", error.what(), base::printable(*hint));
  }
}

void mention_telemetry(const std::vector<std::string>& paths, model::Job& job) {
  for (const std::filesystem::path path : paths) {
    const std::string folder = path / "telemetry";
    if (job.is_imported && telemetry::find_files({folder}))
      job.notes.push_back(
          fmt::format("For a report on the telemetry: trainprof report {}", folder));
  }
}

// The page beside the run's summary; older runs have none.
std::optional<std::string> stored_report(const Inputs& inputs) {
  if (!inputs.summary_file) return std::nullopt;
  const auto file =
      recording::RunPaths{std::filesystem::path(*inputs.summary_file).parent_path()}.own_page();
  return page::is_page(file) ? file.string() : inputs.summary_file;
}

struct Side {
  analysis::StepLog steps;
  page::Subject subject;
  bool was_restarted = false;
};

// Each side's events are freed before the other's are read.
Side read_side(const Invocation& call, const std::string& path) {
  Inputs inputs = open_inputs({path}, importers::Detail::analysis);
  Side side;
  // A job that never restarted is compared with any attempt of one that did.
  side.was_restarted = count_attempts(inputs) > 1;
  if (side.was_restarted) choose_attempt(call.attempt, inputs);
  apply_job_options(call, inputs.run);
  const auto observer = std::bind_front(&analysis::StepLog::add, &side.steps);
  side.subject = call.html ? page::analyse(inputs.run, {path}, observer)
                           : page::Subject{analysis::analyse(inputs.run, observer)};
  side.subject.result.main.steps.ranks.clear();  // large, and `side.steps` has what diff needs
  return side;
}

void check_paths(const std::vector<std::string>& paths) {
  if (paths.size() != 2) {
    throw base::Error("diff takes two paths, BEFORE and AFTER, and was given {}{}", paths.size(),
                      paths.size() > 2 ? "; name a folder for the traces of several ranks" : "");
  }
}

std::string contents_of(const exporters::Written& written) {
  std::string contents = base::counted(written.slices, "event");
  if (written.samples > 0) contents += ", " + base::counted(written.samples, "counter value");
  if (written.arrows > 0) contents += ", " + base::counted(written.arrows, "launch arrow");
  return contents;
}

std::string contents_of(const exporters::WrittenStacks& written) {
  return base::counted(written.samples, "stack sample");
}

void announce(const auto& written, const std::string& output) {
  for (const std::string& note : written.notes) base::say(note);
  std::cout << fmt::format("Wrote {} ({}).\n", base::printable(output),
                           base::format_bytes(written.bytes))
            << base::wrapped(fmt::format("{}: {}.", base::ranks_as_subject(written.ranks),
                                         contents_of(written)));
}

}  // namespace

int report(const Invocation& call) {
  if (call.samples && (call.csv || call.html || !call.select.empty()))
    throw base::Error(
        "--samples prints values in place of the report; leave out --csv, --html and --select");
  check_output_files(call);
  if (const std::optional<telemetry::Files> files = telemetry::find_files(call.paths)) {
    report_telemetry(call, *files);
    return 0;
  }
  for (const std::string& path : call.paths) flush_if_live({path});
  Inputs inputs = open_with_hint(call.paths);
  choose_attempt(call.attempt, inputs);
  if (call.samples) {
    telemetry::write_samples(std::cout, inputs.run);
    return 0;
  }
  mention_telemetry(call.paths, inputs.run.job);
  const base::NamedValues stored = inputs.run.job.settings;
  apply_job_options(call, inputs.run);
  const bool is_carried = carry_active_params(stored, inputs.run.job.settings);
  // The run's file has the figures of its own options.
  if (!are_same_settings(stored, inputs.run.job.settings)) inputs.summary_file.reset();
  page::Subject subject = call.html ? page::analyse(inputs.run, call.paths)
                                    : page::Subject{analysis::analyse(inputs.run)};
  if (!is_carried) {
    subject.result.main.throughput.figures.notes.emplace_back(
        "--params is far below the run's, so the run's --active-params is not used; give both.");
  }
  const std::optional<std::string> location = call.html ? call.html : stored_report(inputs);
  write(call, subject,
        [&] { return report::terminal_summary(subject.result, location, view_of(call)); });
  return 0;
}

int diff(const Invocation& call) {
  check_paths(call.paths);
  check_output_files(call);
  Side before = read_side(call, call.paths[0]);
  Side after = read_side(call, call.paths[1]);
  if (call.attempt > 1 && !before.was_restarted && !after.was_restarted)
    refuse_attempt(call.attempt.value_or(0), 1);
  const analysis::Diff found =
      analysis::diff_jobs({call.paths[0], before.subject.result, before.steps},
                          {call.paths[1], after.subject.result, after.steps},
                          call.fail_slower ? std::optional(*call.fail_slower / 100) : std::nullopt);
  if (call.html) page::write_diff_page(*call.html, before.subject, after.subject, found);
  if (call.json) {
    report::write_json(std::cout, found);
  } else {
    std::cout << report::diff_summary(found, view_of(call).colours) << page_line(call);
  }
  return found.fails_gate() ? 1 : 0;
}

int export_file(const Invocation& call) {
  // Before the inputs are read, which can take minutes.
  const bool is_of_stacks = exporters::is_of_stacks(exporters::format_of(call.output));
  exporters::check_output(call.output, with_their_runs(call.paths));
  Inputs inputs = open_inputs(
      call.paths, is_of_stacks ? importers::Detail::analysis : importers::Detail::timeline);
  choose_attempt(call.attempt, inputs);
  apply_job_options(call, inputs.run);

  exporters::Request request{.output = call.output};
  for (const auto& [first, last] : call.ranks) request.ranks.emplace_back(first, last);
  for (const auto& [first, last] : call.steps) request.steps.emplace_back(first, last);
  if (is_of_stacks) {
    announce(exporters::export_stacks(inputs.run, request), call.output);
  } else {
    announce(exporters::export_job(inputs.run, request), call.output);
  }
  return 0;
}

}  // namespace trainprof::commands
