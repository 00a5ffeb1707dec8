// run.json: what was run, and how it ended.
#pragma once

#include <filesystem>

#include "model/job.hpp"

namespace trainprof::recording {

// Throws Error.
void write_manifest(const std::filesystem::path& path, const model::Job& job);

// A file that is absent or damaged gives a job with a note that says so.
// Throws Error if it is of a newer format.
model::Job read_manifest(const std::filesystem::path& path);

}  // namespace trainprof::recording
