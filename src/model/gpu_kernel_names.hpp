// What a kernel's name says of it.
#pragma once

#include <optional>
#include <string_view>

#include "model/gpu_events.hpp"

namespace trainprof::model {

// Template and function arguments name types, which say nothing of the work.
std::string_view without_arguments(std::string_view kernel);

// Nothing for a kernel that computes; `unknown` for one that communicates without saying how.
std::optional<CollectiveKind> collective_in_name(std::string_view kernel);

}  // namespace trainprof::model
