// The ranks' activities as keys of a status document.
#pragma once

#include <nlohmann/json.hpp>

#include "control/messages.hpp"

namespace trainprof::control {

// After the rest, so `document["ranks"]` is there.
inline void put_activities(nlohmann::ordered_json& /*document*/, const Status& /*status*/) {}
inline void get_activities(const nlohmann::ordered_json& /*document*/, Status& /*status*/) {}

}  // namespace trainprof::control
