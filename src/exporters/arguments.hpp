// What a viewer shows of a selected event, the same in both trace formats. Unknowns are left out.
#pragma once

#include <variant>

#include "exporters/event.hpp"

namespace trainprof::exporters {

struct Argument {
  std::string key;
  std::variant<std::uint64_t, std::string_view> value;  // text points into the Names
};

std::vector<Argument> arguments_of(const Event& event, const Details& details, const Names& names);

// Each phase's time in a step that has phases; together they make up the step.
std::array<std::int64_t, model::phase_names.size()> phase_times_ns(const model::StepPart& step);

}  // namespace trainprof::exporters
