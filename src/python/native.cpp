// trainprof._native: the probe's calls for Python, described in trainprof/_native.pyi.
// A phase begins and ends within one C call, so no exception, not even KeyboardInterrupt, can
// unbalance it. The GIL is held throughout, and guards what is not thread-local.
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <trainprof/trainprof.h>

#include <cstdint>
#include <utility>

#include "sigterm.hpp"
#include "step_watch.hpp"

namespace {

namespace python = trainprof::python;

// Null outside a run, and while paused.
const trainprof_api* probe;

struct ThreadState {
  bool in_forward;  // the innermost open phase is forward
  bool is_waiting;  // the innermost open phase is one from begin_wait()
};
constinit thread_local ThreadState thread{};

// Py_RETURN_NONE in the headers of 3.12 assumes that None is immortal, which it is not before.
PyObject* none() {
  Py_IncRef(Py_None);
  return Py_None;
}

// Returns whether the thread was waiting.
bool set_waiting(bool is_waiting) {
  const bool was_waiting = std::exchange(thread.is_waiting, is_waiting);
  if (probe && was_waiting) probe->phase_end();
  if (probe && is_waiting) probe->phase_begin(TRAINPROF_COMM_WAIT);
  return was_waiting;
}

PyObject* call_in_phase(PyObject* /*module*/, PyObject* arguments) {
  int phase = 0;
  PyObject* function = nullptr;
  PyObject* args = nullptr;
  PyObject* kwargs = nullptr;
  unsigned long long optimizer_id = 0;
  if (!PyArg_ParseTuple(arguments, "iOO!O!|K", &phase, &function, &PyTuple_Type, &args,
                        &PyDict_Type, &kwargs, &optimizer_id)) {
    return nullptr;
  }
  const trainprof_api* const api = probe;
  const bool is_forward = phase == TRAINPROF_FORWARD;
  if (!api || (is_forward && thread.in_forward)) return PyObject_Call(function, args, kwargs);

  if (!python::enter_phase(*api, phase)) return nullptr;
  const bool was_waiting = set_waiting(false);
  const bool was_in_forward = std::exchange(thread.in_forward, is_forward);
  api->phase_begin(phase);
  PyObject* const result = PyObject_Call(function, args, kwargs);
  set_waiting(false);
  if (result && optimizer_id != 0) {
    api->update_end(optimizer_id);
  } else {
    api->phase_end();
  }
  thread.in_forward = was_in_forward;
  set_waiting(was_waiting);
  if (python::leave_phase(*api, phase, result != nullptr)) return result;
  Py_DecRef(result);
  return nullptr;
}

PyObject* begin_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  set_waiting(true);
  return none();
}

PyObject* end_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  set_waiting(false);
  return none();
}

PyObject* step(PyObject* /*module*/, PyObject* arguments) {
  long long tokens = 0;
  if (!PyArg_ParseTuple(arguments, "L", &tokens)) return nullptr;
  if (tokens < 0) return PyErr_Format(PyExc_ValueError, "tokens is negative: %lld", tokens);
  const trainprof_api* const api = probe;
  if (!api) return none();
  if (!python::before_step(*api)) return nullptr;
  api->step(static_cast<std::uint64_t>(tokens));
  return python::after_step(*api) ? none() : nullptr;
}

PyObject* start_capture(PyObject* /*module*/, PyObject* /*unused*/) {
  if (probe) probe->start_capture();
  return none();
}

PyObject* stop_capture(PyObject* /*module*/, PyObject* /*unused*/) {
  if (probe) probe->stop_capture();
  return none();
}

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

PyObject* set_rank(PyObject* /*module*/, PyObject* arguments) {
  int rank = 0;
  int world_size = 0;
  if (!PyArg_ParseTuple(arguments, "ii", &rank, &world_size)) return nullptr;
  if (probe) probe->set_rank(rank, world_size);
  return none();
}

PyObject* note(PyObject* /*module*/, PyObject* arguments) {
  const char* text = nullptr;
  if (!PyArg_ParseTuple(arguments, "s", &text)) return nullptr;
  if (probe) probe->note(text);
  return none();
}

PyObject* leaving(PyObject* /*module*/, PyObject* /*unused*/) {
  if (probe) probe->leaving();
  return none();
}

PyObject* pause_calls(PyObject* /*module*/, PyObject* /*unused*/) {
  probe = nullptr;
  return none();
}

PyObject* resume_calls(PyObject* /*module*/, PyObject* /*unused*/) {
  probe = trainprof_probe;
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"call_in_phase", call_in_phase, METH_VARARGS, nullptr},
    {"begin_wait", begin_wait, METH_NOARGS, nullptr},
    {"end_wait", end_wait, METH_NOARGS, nullptr},
    {"step", step, METH_VARARGS, nullptr},
    {"start_capture", start_capture, METH_NOARGS, nullptr},
    {"stop_capture", stop_capture, METH_NOARGS, nullptr},
    {"timer_begin", timer_begin, METH_O, nullptr},
    {"timer_end", timer_end, METH_VARARGS, nullptr},
    {"counter", counter, METH_VARARGS, nullptr},
    {"set_rank", set_rank, METH_VARARGS, nullptr},
    {"note", note, METH_VARARGS, nullptr},
    {"leaving", leaving, METH_NOARGS, nullptr},
    {"pause", pause_calls, METH_NOARGS, nullptr},
    {"resume", resume_calls, METH_NOARGS, nullptr},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "trainprof._native", nullptr, -1, methods};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): CPython's name.
PyMODINIT_FUNC PyInit__native() {
  probe = trainprof_probe;
  PyObject* const module = PyModule_Create(&definition);
  if (module && python::add_step_watch(module) && python::add_sigterm_guard(module)) return module;
  Py_DecRef(module);
  return nullptr;
}
