#include "base/error.hpp"
#include "cli/commands.hpp"

namespace trainprof::cli {

int diff(const Invocation& /*call*/) { throw base::Error("diff is not built yet"); }

}  // namespace trainprof::cli
