// The --html option of `report` and `diff`.
#pragma once

#include "cli/arguments.hpp"

namespace trainprof::cli {

// Throws Error if the page may not be written there. Called before the inputs are read, which can
// take minutes.
void check_html(const Invocation& call);

}  // namespace trainprof::cli
