// For those that still look for it here.
#pragma once

#include "model/gpu_kernel_names.hpp"

namespace trainprof::analysis {

using model::collective_in_name;

}  // namespace trainprof::analysis
