// Asks a live session.
#pragma once

#include "control/messages.hpp"

namespace trainprof::control {

// Throws Error if the session ends or stays silent instead of answering.
Status ask(const std::string& session, Request request);

}  // namespace trainprof::control
