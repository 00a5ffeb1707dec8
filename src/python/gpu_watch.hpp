// Keeps the probe told of PyTorch's current CUDA stream, and calls Python after each step.
// All of this runs with the GIL, on the training thread and outside every phase. A callback that
// raises an Exception is not called again; a false result means that it raised something else.
#pragma once

#include "module.hpp"

namespace trainprof::python {

bool tell_stream(const trainprof_api& api);
bool tell_if_step_ended(const trainprof_api& api);

bool add_gpu_watch(PyObject* module);

}  // namespace trainprof::python
