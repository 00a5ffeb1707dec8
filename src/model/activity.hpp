// What a rank is doing at this moment.
#pragma once

#include <string>

namespace trainprof::model {

struct Activity {};

}  // namespace trainprof::model
