// Calls Python functions inside the probe's phases. A phase begins and ends within one C call, so
// no exception, not even KeyboardInterrupt, can unbalance it.
#pragma once

#include "module.hpp"

namespace trainprof::python {

bool add_phases(PyObject* module);

}  // namespace trainprof::python
