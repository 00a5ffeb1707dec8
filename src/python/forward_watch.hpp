// Shows a Python callback the outermost module of a forward pass, and its inputs.
#pragma once

#include "module.hpp"

namespace trainprof::python {

// `args` begins with the module. False if the callback raised.
bool before_forward(PyObject* args, PyObject* kwargs);

bool add_forward_watch(PyObject* module);

}  // namespace trainprof::python
