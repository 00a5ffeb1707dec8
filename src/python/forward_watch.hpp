// Shows a Python callback each outermost module call, and those of its inner modules that the
// callback asks for. Any other inner call costs a few comparisons.
#pragma once

#include "module.hpp"

namespace trainprof::python {

// `args` begins with the module. False if the callback raised.
bool before_forward(PyObject* args, PyObject* kwargs, bool is_inner = false);

bool add_forward_watch(PyObject* module);

}  // namespace trainprof::python
