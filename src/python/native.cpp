// trainprof._native: the probe's calls for Python, described in trainprof/_native.pyi.
// A phase begins and ends within one C call, so no exception, not even KeyboardInterrupt, can
// unbalance it. The GIL is held throughout, and guards what is not thread-local.
#include <cstdint>
#include <utility>

#include "call_watch.hpp"
#include "forward_watch.hpp"
#include "gpu_watch.hpp"
#include "module.hpp"
#include "sigterm.hpp"
#include "step_watch.hpp"
#include "timers.hpp"

namespace {

namespace python = trainprof::python;

using python::none;
using python::probe;

struct ThreadState {
  bool in_forward;  // the innermost open phase is forward
  bool is_waiting;  // the innermost open phase is one from begin_wait()
};
constinit thread_local ThreadState thread{};

// The innermost phase that the latest exception left, for as long as no other phase has begun.
struct Failure {
  const PyObject* type;  // only ever compared
  int phase;
};
Failure failure;

void note_failure(int phase) {
  if (failure.type == nullptr)
    failure = {PyErr_Occurred(), thread.is_waiting ? TRAINPROF_COMM_WAIT : phase};
  if (thread.is_waiting) python::end_gradients(TRAINPROF_CALL_FAILED);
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
  if (api && is_forward && !python::before_forward(args, kwargs, thread.in_forward)) return nullptr;
  if (!api || (is_forward && thread.in_forward)) return PyObject_Call(function, args, kwargs);

  if (!python::enter_phase(*api, phase)) return nullptr;
  const bool was_waiting = set_waiting(false);
  const bool was_in_forward = std::exchange(thread.in_forward, is_forward);
  api->phase_begin(phase);
  failure.type = nullptr;
  PyObject* const result = PyObject_Call(function, args, kwargs);
  if (!result) note_failure(phase);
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
  python::await_gradients();
  return none();
}

PyObject* end_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  set_waiting(false);
  python::end_gradients(TRAINPROF_CALL_DONE);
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

PyObject* fact(PyObject* /*module*/, PyObject* arguments) {
  const char* key = nullptr;
  const char* value = nullptr;
  if (!PyArg_ParseTuple(arguments, "ss", &key, &value)) return nullptr;
  if (probe) probe->fact(key, value);
  return none();
}

PyObject* reading(PyObject* /*module*/, PyObject* arguments) {
  int gauge = 0;
  double value = 0;
  if (!PyArg_ParseTuple(arguments, "id", &gauge, &value)) return nullptr;
  if (probe) probe->reading(gauge, value);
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

PyObject* phase_failed_with(PyObject* /*module*/, PyObject* type) {
  return type == failure.type ? PyLong_FromLong(failure.phase) : none();
}

PyObject* is_connected(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(probe ? probe->is_connected() : 0);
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
    {"fact", fact, METH_VARARGS, nullptr},
    {"reading", reading, METH_VARARGS, nullptr},
    {"set_rank", set_rank, METH_VARARGS, nullptr},
    {"note", note, METH_VARARGS, nullptr},
    {"leaving", leaving, METH_NOARGS, nullptr},
    {"phase_failed_with", phase_failed_with, METH_O, nullptr},
    {"is_connected", is_connected, METH_NOARGS, nullptr},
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
  if (module && python::add_step_watch(module) && python::add_forward_watch(module) &&
      python::add_timers(module) && python::add_gpu_watch(module) &&
      python::add_sigterm_guard(module) && python::add_call_watch(module))
    return module;
  Py_DecRef(module);
  return nullptr;
}
