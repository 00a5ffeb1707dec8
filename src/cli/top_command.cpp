#include "base/error.hpp"
#include "cli/commands.hpp"

namespace trainprof::cli {

int top(const Invocation& /*call*/) { throw base::Error("top is not built yet"); }

}  // namespace trainprof::cli
