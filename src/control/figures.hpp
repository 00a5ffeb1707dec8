// How a running job is doing, over its latest steps.
#pragma once

namespace trainprof::control {

struct Figures {};

}  // namespace trainprof::control
