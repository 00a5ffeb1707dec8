#include "forward_watch.hpp"

#include <utility>

namespace trainprof::python {
namespace {

PyObject* callback;

PyObject* watch_forward(PyObject* /*module*/, PyObject* function) {
  Py_IncRef(function);
  Py_DecRef(std::exchange(callback, function));
  return none();
}

PyObject* input_tokens(PyObject* /*module*/, PyObject* count) {
  const unsigned long long tokens = PyLong_AsUnsignedLongLong(count);
  if (PyErr_Occurred()) return nullptr;
  if (probe) probe->input_tokens(tokens);
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"watch_forward", watch_forward, METH_O, nullptr},
    {"input_tokens", input_tokens, METH_O, nullptr},
    {},
};

}  // namespace

bool before_forward(PyObject* args, PyObject* kwargs) {
  if (!callback || callback == Py_None) return true;
  PyObject* const result = PyObject_CallFunctionObjArgs(callback, args, kwargs, nullptr);
  Py_DecRef(result);
  return result != nullptr;
}

bool add_forward_watch(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
