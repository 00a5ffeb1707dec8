// Finds libcupti, and fills in `library`.
#pragma once

namespace trainprof::cupti {

// If it returns false, a note says why.
bool bind_library();

// Calls the driver, for the sake of the callback that CUPTI then makes.
void call_driver_get_version();

}  // namespace trainprof::cupti
