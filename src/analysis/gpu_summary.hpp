// Summarises one process's GPU activity.
#pragma once

#include <map>

#include "analysis/gpu_result.hpp"
#include "model/events.hpp"

namespace trainprof::analysis {

class GpuSummary {
 public:
  void define(model::NameId id, std::string_view text) { names_.try_emplace(id, text); }
  void add(model::StreamId stream, std::span<const model::GpuEvent> events);
  GpuResult finish();

 private:
  std::map<model::NameId, std::string> names_;
  std::map<model::StreamId, std::vector<model::GpuEvent>> events_;
};

}  // namespace trainprof::analysis
