// What analysis finds in GPU activity.
#pragma once

namespace trainprof::analysis {

struct GpuResult {};  // of one rank
struct GpuAcross {};

}  // namespace trainprof::analysis
