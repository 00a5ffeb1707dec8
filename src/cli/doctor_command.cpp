#include "base/error.hpp"
#include "cli/commands.hpp"

namespace trainprof::cli {

int doctor(const Invocation& /*call*/) { throw base::Error("this command is not built yet"); }

}  // namespace trainprof::cli
