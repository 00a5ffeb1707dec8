#include "gpu_watch.hpp"

#include <cstdint>
#include <utility>

namespace trainprof::python {
namespace {

PyObject* stream_of;
PyObject* on_step;
std::uint64_t known_step = 1;

bool survive_failure(const trainprof_api& api, PyObject*& callback, const char* note) {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
  PyErr_Clear();
  set_callback(callback, nullptr);
  api.note(note);
  return true;
}

PyObject* watch_gpu(PyObject* /*module*/, PyObject* arguments) {
  PyObject* stream_function = nullptr;
  PyObject* step_function = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO", &stream_function, &step_function)) return nullptr;
  set_callback(stream_of, stream_function);
  set_callback(on_step, step_function);
  return none();
}

// Also while paused: a child that is not yet known as a rank has CUPTI too.
PyObject* yield_cupti(PyObject* /*module*/, PyObject* arguments) {
  const char* to_whom = nullptr;
  if (!PyArg_ParseTuple(arguments, "s", &to_whom)) return nullptr;
  // It waits for the GPU, which may be waiting for another of Python's threads.
  PyThreadState* const state = PyEval_SaveThread();
  if (trainprof_probe) trainprof_probe->yield_cupti(to_whom);
  PyEval_RestoreThread(state);
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"watch_gpu", watch_gpu, METH_VARARGS, nullptr},
    {"yield_cupti", yield_cupti, METH_VARARGS, nullptr},
    {},
};

}  // namespace

bool tell_stream(const trainprof_api& api) {
  if (!stream_of) return true;
  PyObject* const stream = PyObject_CallObject(stream_of, nullptr);
  if (stream && stream != Py_None) {
    void* const handle = PyLong_AsVoidPtr(stream);
    if (!PyErr_Occurred()) api.use_stream(handle);
  }
  Py_DecRef(stream);
  return !PyErr_Occurred() ||
         survive_failure(
             api, stream_of,
             "PyTorch did not name its CUDA stream, so phases may be timed on the host.");
}

bool tell_if_step_ended(const trainprof_api& api) {
  if (!on_step || std::exchange(known_step, api.current_step()) == api.current_step()) return true;
  PyObject* const result = PyObject_CallObject(on_step, nullptr);
  Py_DecRef(result);
  return result || survive_failure(api, on_step,
                                   "PyTorch did not tell its GPU memory, which is not recorded.");
}

bool add_gpu_watch(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
