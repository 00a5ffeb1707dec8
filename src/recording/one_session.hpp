// Whether runs that were named together are of one session. The same command, run twice, has the
// same key and the same names for its nodes, so only their times tell its runs apart.
#pragma once

#include "recording/found_nodes.hpp"

namespace trainprof::recording {

// Throws Error if the nodes that came from different runs are not of one session.
void check_one_session(const std::vector<FoundNode>& nodes, const std::vector<RunPaths>& runs);

}  // namespace trainprof::recording
