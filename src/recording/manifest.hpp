// run.json, and another node's node.json: what was run, and how it ended.
#pragma once

#include <filesystem>

#include "model/job.hpp"

namespace trainprof::recording {

// Throws Error.
void write_manifest(const std::filesystem::path& path, const model::Job& job);

// A file that is absent or damaged gives a job with a note that says so.
// Throws Error if it is of a newer format.
model::Job read_manifest(const std::filesystem::path& path);

// The same on one line, for the network. A damaged one gives nothing.
std::string encode_manifest(const model::Job& job);
std::optional<model::Job> decode_manifest(std::string_view text);

}  // namespace trainprof::recording
