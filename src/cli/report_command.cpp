#include <iostream>

#include "analysis/analyse.hpp"
#include "base/files.hpp"
#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/job_options.hpp"
#include "report/csv.hpp"
#include "report/json.hpp"
#include "report/terminal.hpp"

namespace trainprof::cli {

int report(const Invocation& call) {
  Inputs inputs = open_inputs(call.paths, importers::Detail::analysis);
  apply_job_options(call, inputs.run);
  const analysis::Result result = analysis::analyse(inputs.run);
  report::check_selection(result.main.ranks, call.select);
  if (call.csv)
    base::replace_file(*call.csv, [&](std::ostream& out) { report::write_csv(out, result); });
  if (call.json) {
    report::write_json(std::cout, result, call.select);
  } else if (!call.select.empty()) {
    std::cout << report::selection_table(result.main.ranks, call.select);
  } else {
    std::cout << report::terminal_summary(result, inputs.summary_file);
  }
  return 0;
}

}  // namespace trainprof::cli
