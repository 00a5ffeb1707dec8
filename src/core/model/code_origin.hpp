// Whose code a Python file is, going by its path.
#pragma once

#include "model/activity.hpp"

namespace trainprof::model {

// In rising order of how much a line there tells the user.
enum class CodeOrigin : std::uint8_t { generated, standard_library, pytorch, package, user };

CodeOrigin origin_of(std::string_view file);

// The part that tells it from other files: "torch/nn/modules/linear.py", "json/encoder.py", or of
// the user's own its name alone.
std::string_view short_path(std::string_view file);

// "dataset.py:88 in collate", with users' text as it is.
std::string describe_line(const Frame& frame);

}  // namespace trainprof::model
