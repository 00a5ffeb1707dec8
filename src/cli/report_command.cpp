#include <iostream>

#include "analysis/analyse.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/job_options.hpp"
#include "config/options.hpp"
#include "control/client.hpp"
#include "recording/manifest.hpp"
#include "recording/run_folder.hpp"
#include "report/csv.hpp"
#include "report/json.hpp"
#include "report/telemetry_summary.hpp"
#include "report/terminal.hpp"
#include "telemetry/aggregate.hpp"
#include "telemetry/samples.hpp"

namespace trainprof::cli {
namespace {

void write(const Invocation& call, const analysis::Result& result,
           const std::function<std::string()>& summary,
           std::map<int, std::string> stored_entries = {}) {
  const report::Selection selection = report::parse_selection(call.select);
  report::check_selection(result.main.ranks, selection);
  if (call.csv)
    base::replace_file(*call.csv, [&](std::ostream& out) { report::write_csv(out, result); });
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
  telemetry::Aggregate all = telemetry::aggregate(files);
  if (config::named_values(call.settings) != config::named_values({})) {
    all.result.notes.emplace_back(
        "The model and layout options are not applied: they need a run or traces.");
  }
  write(
      call, all.result, [&] { return report::telemetry_summary(all.result); },
      std::move(all.stored_entries));
}

// So that the report has all that happened before it was asked for.
void flush_if_live(const recording::RunPaths& run) {
  if (!base::is_locked(run.reserve())) return;
  try {
    if (const auto session = recording::read_manifest(run.manifest()).session)
      control::ask(*session, {"flush"});
  } catch (const base::Error&) {
    return;  // It is suspended, or another user's or host's; its files are at most a second old.
  }
}

}  // namespace

int report(const Invocation& call) {
  if (call.samples && (call.csv || !call.select.empty()))
    throw base::Error(
        "--samples prints values in place of the report; leave out --csv and --select");
  if (const std::optional<telemetry::Files> files = telemetry::find_files(call.paths)) {
    report_telemetry(call, *files);
    return 0;
  }
  for (const std::string& path : call.paths) flush_if_live({path});
  Inputs inputs = open_inputs(call.paths, importers::Detail::analysis);
  if (call.samples) {
    telemetry::write_samples(std::cout, inputs.run);
    return 0;
  }
  apply_job_options(call, inputs.run);
  const analysis::Result result = analysis::analyse(inputs.run);
  write(call, result, [&] { return report::terminal_summary(result, inputs.summary_file); });
  return 0;
}

}  // namespace trainprof::cli
