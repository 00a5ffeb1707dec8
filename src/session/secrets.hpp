// Runs get shared, so the command is stored without what looks like a secret.
#pragma once

#include <string>
#include <vector>

namespace trainprof::session {

// Masks the values of options and variables with names like token, password or api-key, passwords
// in URLs, and words that start like well-known tokens; also inside `sh -c` scripts.
std::vector<std::string> mask_secrets(const std::vector<std::string>& command);

}  // namespace trainprof::session
