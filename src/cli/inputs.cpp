#include "cli/inputs.hpp"

#include "base/error.hpp"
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

}  // namespace

Inputs open_inputs(const std::vector<std::string>& paths) {
  if (paths.size() != 1) throw base::Error("name the run: trainprof report trainprof-runs/SESSION");
  const recording::RunPaths run = run_at(paths.front());
  Inputs inputs{recording::open_run(run)};
  std::error_code ignored;
  if (fs::exists(run.summary(), ignored)) inputs.summary_file = run.summary();
  return inputs;
}

}  // namespace trainprof::cli
