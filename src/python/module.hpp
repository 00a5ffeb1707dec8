// What the files of trainprof._native share.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <trainprof/trainprof.h>

namespace trainprof::python {

// Null outside a run, and while paused.
inline const trainprof_api* probe;

// Py_RETURN_NONE in the headers of 3.12 assumes that None is immortal, which it is not before.
inline PyObject* none() {
  Py_IncRef(Py_None);
  return Py_None;
}

}  // namespace trainprof::python
