// A time in which the job made no progress, and where its ranks were.
#pragma once

#include "model/activity.hpp"

namespace trainprof::model {

struct Hang {};

}  // namespace trainprof::model
