#include "session/torch_options.hpp"

#include <nlohmann/json.hpp>

namespace trainprof::session {

std::string torch_options(const config::Settings& settings, const std::filesystem::path& run) {
  nlohmann::json options{{"folder", run.string()},
                         {"with_stack", settings.with_stack},
                         {"with_flops", settings.with_flops},
                         {"with_modules", settings.with_modules},
                         {"record_shapes", settings.record_shapes},
                         {"profile_memory", settings.profile_memory},
                         {"memory_snapshot", settings.memory_snapshot},
                         {"execution_trace", settings.execution_trace},
                         {"keep_raw", settings.keep_raw},
                         {"is_pp_before_dp", settings.is_pp_before_dp}};
  for (const auto& [axis, size] : {std::pair{"tp", settings.tp},
                                   {"pp", settings.pp},
                                   {"cp", settings.cp},
                                   {"ep", settings.ep},
                                   {"dp", settings.dp},
                                   {"vpp", settings.vpp}}) {
    options[axis] = size ? nlohmann::json(*size) : nlohmann::json();
  }
  return options.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace trainprof::session
