#include "session/plan.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace trainprof::session {
namespace {

std::optional<std::int64_t> to_ns(std::optional<double> seconds) {
  if (!seconds) return std::nullopt;
  return static_cast<std::int64_t>(std::clamp(*seconds, 0.0, 1e9) * 1e9);
}

model::RankChoice rank_choice(const config::Settings& settings) {
  model::RankChoice choice;
  for (const auto& [first, last] : settings.ranks) choice.listed.emplace_back(first, last);
  if (!settings.one_per_stage) return choice;
  choice.stages = settings.pp.value_or(1);
  if (settings.is_pp_before_dp) {
    choice.stage_stride = static_cast<int>(std::min<std::int64_t>(
        std::int64_t{settings.tp.value_or(1)} * settings.cp.value_or(1), model::max_world_size));
  }
  return choice;
}

}  // namespace

agent::CapturePlan capture_plan(const config::Settings& settings, std::optional<int> world_size) {
  using config::CaptureRange;
  agent::CapturePlan plan{
      .backend = static_cast<wire::Backend>(settings.backend),
      .level = settings.level.value_or(1),
      .follows_cuda_profiler = settings.capture_range == CaptureRange::cuda_profiler_api,
      .ranks = rank_choice(settings),
      .world_size = world_size,
      .trigger_range = settings.nvtx_capture.value_or(""),
      .step_range = settings.step_range.value_or(""),
      .duration_ns = to_ns(settings.duration)};
  if (const auto misfit = world_size ? plan.ranks.misfit(*world_size) : std::nullopt) {
    throw base::Error("{}; change {}", *misfit,
                      settings.ranks.empty()   ? "the layout"
                      : settings.one_per_stage ? "--ranks or the layout"
                                               : "--ranks");
  }
  for (const auto& [first, last] : settings.steps) plan.steps.emplace_back(first, last);
  if (settings.capture_range == CaptureRange::none && plan.steps.empty())
    plan.delay_ns = to_ns(settings.delay).value_or(0);

  // nsys's default of one range is for its own triggers; start_capture() repeats.
  const bool has_nsys_trigger = settings.capture_range == CaptureRange::nvtx ||
                                settings.capture_range == CaptureRange::cuda_profiler_api;
  if (!settings.capture_range_end && !has_nsys_trigger) return plan;
  const config::RangeEnd end = settings.capture_range_end.value_or(config::RangeEnd{});
  plan.ignores_range_end = end.is_ignored;
  plan.max_triggers = end.ranges;
  if (end.shuts_down)
    plan.shut_down_after = plan.steps.empty() ? end.ranges.value_or(1) : plan.steps.size();
  return plan;
}

agent::StartRequest start_request(const control::Request& request) {
  agent::StartRequest start{.steps = request.steps, .duration_ns = to_ns(request.duration)};
  if (!request.ranks.empty()) start.ranks = {request.ranks};
  if (!request.backend) return start;
  const auto* const found = std::ranges::find(agent::backend_names, *request.backend);
  if (found == agent::backend_names.end())
    throw base::Error("the session knows no backend \"{}\"", *request.backend);
  start.backend = static_cast<wire::Backend>(found - agent::backend_names.begin());
  return start;
}

}  // namespace trainprof::session
