#include "base/error.hpp"
#include "cli/commands.hpp"

namespace trainprof::cli {

int export_timeline(const Invocation& /*call*/) {
  throw base::Error("this command is not built yet");
}

}  // namespace trainprof::cli
