#include "report/gpu_json.hpp"

namespace trainprof::report {

void write_gpu(JsonWriter& json, const analysis::RankResult& rank) {
  json.key("gpu");
  if (const auto& times = rank.gpu.times) {
    json.object([&] {
      json.key("events").value(times->events);
      json.key("span_ns").value(times->span_ns());
      json.key("busy_ns").value(times->busy_ns);
      json.key("idle_ns").value(times->idle_ns);
      json.key("compute_ns").value(times->compute_ns);
      json.key("comm_ns").value(times->comm_ns);
      json.key("memory_ns").value(times->memory_ns);
      json.key("exposed_comm_ns").value(times->exposed_comm_ns);
    });
  } else {
    json.null();
  }
  json.key("kernels").array(rank.gpu.kernels, [&](const analysis::KernelTotal& kernel) {
    json.object(
        [&] {
          json.key("name").value(kernel.name);
          json.key("count").value(kernel.count);
          json.key("total_ns").value(kernel.total_ns);
        },
        JsonWriter::one_line);
  });
}

void write_gpu_across(JsonWriter& /*json*/, const analysis::AttemptResult& /*attempt*/) {}

}  // namespace trainprof::report
