#include "timers.hpp"

namespace trainprof::python {
namespace {

PyObject* timer_begin(PyObject* /*module*/, PyObject* open) {
  if (!probe) return none();
  PyObject* const entry =
      Py_BuildValue("kL", PyThread_get_thread_ident(), static_cast<long long>(probe->now_ns()));
  const bool is_added = entry && PyList_Append(open, entry) == 0;
  Py_DecRef(entry);
  return is_added ? none() : nullptr;
}

// Takes this thread's newest entry. A generator that has changed threads has none: the oldest then.
PyObject* timer_end(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  PyObject* open = nullptr;
  if (!PyArg_ParseTuple(arguments, "sO!", &name, &PyList_Type, &open)) return nullptr;
  for (Py_ssize_t index = PyList_Size(open) - 1; index >= 0; --index) {
    unsigned long owner = 0;
    long long begin_ns = 0;
    if (!PyArg_ParseTuple(PyList_GetItem(open, index), "kL", &owner, &begin_ns)) return nullptr;
    if (index > 0 && owner != PyThread_get_thread_ident()) continue;
    if (probe) probe->timer(name, begin_ns);
    return PySequence_DelItem(open, index) == 0 ? none() : nullptr;
  }
  return none();
}

PyObject* counter(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  double value = 0;
  if (!PyArg_ParseTuple(arguments, "sd:counter", &name, &value)) return nullptr;
  if (probe) probe->counter(name, value);
  return none();
}

PyObject* is_recording(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(probe != nullptr);
}

PyObject* cuda_timed(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  long long begin_ns = 0;
  long long duration_ns = 0;
  if (!PyArg_ParseTuple(arguments, "sLL", &name, &begin_ns, &duration_ns)) return nullptr;
  if (probe) probe->cuda_timed(name, begin_ns, duration_ns);
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"timer_begin", timer_begin, METH_O, nullptr},
    {"timer_end", timer_end, METH_VARARGS, nullptr},
    {"counter", counter, METH_VARARGS, nullptr},
    {"is_recording", is_recording, METH_NOARGS, nullptr},
    {"cuda_timed", cuda_timed, METH_VARARGS, nullptr},
    {},
};

}  // namespace

bool add_timers(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
