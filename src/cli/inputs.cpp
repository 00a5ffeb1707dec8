#include "cli/inputs.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "importers/import.hpp"
#include "recording/run_reader.hpp"

namespace trainprof::cli {
namespace {

namespace fs = std::filesystem;

// People also name the run by a file or folder within it.
recording::RunPaths run_at(const fs::path& path) {
  const fs::path named = path.has_filename() ? path : path.parent_path();
  std::error_code ignored;
  recording::RunPaths parent{named.has_parent_path() ? named.parent_path() : "."};
  for (const fs::path& part : {parent.manifest(), parent.summary(), parent.recording()}) {
    if (named.filename() == part.filename() && fs::exists(named, ignored) &&
        fs::exists(parent.manifest(), ignored))
      return parent;
  }
  return {path};
}

bool is_run(const recording::RunPaths& run) {
  std::error_code ignored;
  return fs::exists(run.manifest(), ignored) || fs::is_directory(run.recording(), ignored);
}

}  // namespace

std::vector<std::string> with_their_runs(const std::vector<std::string>& paths) {
  std::vector<std::string> all = paths;
  for (const std::filesystem::path path : paths) {
    const std::filesystem::path parent =
        (path.has_filename() ? path : path.parent_path()).parent_path();
    const recording::RunPaths run{parent.empty() ? "." : parent};
    std::error_code ignored;
    if (std::filesystem::exists(run.manifest(), ignored)) all.push_back(run.root);
  }
  return all;
}

Inputs open_inputs(const std::vector<std::string>& paths, importers::Detail detail) {
  if (paths.empty())
    throw base::Error("name the run or the traces: trainprof report trainprof-runs/SESSION");
  const auto named_run =
      std::ranges::find_if(paths, [](const std::string& path) { return is_run(run_at(path)); });
  if (named_run == paths.end()) return {importers::open_traces(paths, detail)};
  if (paths.size() > 1) throw base::Error("{} is a run, and must be named alone", *named_run);

  const recording::RunPaths run = run_at(*named_run);
  Inputs inputs{recording::open_run(run)};
  importers::add_backend_captures(run.root, detail, inputs.run);
  std::error_code ignored;
  if (fs::exists(run.summary(), ignored)) inputs.summary_file = run.summary();
  return inputs;
}

}  // namespace trainprof::cli
