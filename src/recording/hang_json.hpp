// Hangs as run.json keeps them.
#pragma once

#include <nlohmann/json.hpp>

#include "model/job.hpp"

namespace trainprof::recording {

inline void put_hangs(nlohmann::ordered_json& /*manifest*/, const model::Job& /*job*/) {}
inline void get_hangs(const nlohmann::ordered_json& /*manifest*/, model::Job& /*job*/) {}

}  // namespace trainprof::recording
