// Asks a live session.
#pragma once

#include "control/messages.hpp"

namespace trainprof::control {

// `session` is a name on this host, or whatever `find_run` takes.
// Throws Error if the session refuses, ends or stays silent.
Status ask(const std::string& session, const Request& request);

}  // namespace trainprof::control
