#include "step_watch.hpp"

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "gpu_watch.hpp"
#include "loop_watch.hpp"
#include "sigterm.hpp"

namespace trainprof::python {
namespace {

struct Watch {
  PyObject* callback;
  unsigned long trainer;     // the training thread
  std::uint64_t asked_step;  // 0 before the first step
  int capture;               // the answer for that step
  bool is_call_wanted;
};
Watch watch;

int backward_passes;  // while there is one, other threads in a phase are autograd's
constinit thread_local int depth = 0;

bool is_trainer() { return watch.trainer == PyThread_get_thread_ident(); }

bool ask(const trainprof_api& api, bool is_late = false) {
  const std::uint64_t step = api.current_step();
  bool has_news = std::exchange(watch.is_call_wanted, false) || is_sigterm_held();
  if (step != watch.asked_step) {
    watch.asked_step = step;
    const int before = std::exchange(watch.capture, api.torch_capture());
    has_news = has_news || before != 0 || watch.capture != 0;
  }
  if (!has_news) return true;
  PyObject* const result = PyObject_CallFunction(watch.callback, "KiO",
                                                 static_cast<unsigned long long>(watch.asked_step),
                                                 watch.capture, is_late ? Py_True : Py_False);
  Py_DecRef(result);
  return result != nullptr;
}

bool is_between_phases() { return watch.callback && is_outside_phases(); }

PyObject* watch_steps(PyObject* /*module*/, PyObject* arguments) {
  PyObject* callback = nullptr;
  unsigned long trainer = 0;
  if (!PyArg_ParseTuple(arguments, "Ok", &callback, &trainer)) return nullptr;
  Py_IncRef(callback);
  Py_DecRef(std::exchange(watch, {.callback = callback, .trainer = trainer}).callback);
  return none();
}

PyObject* claim_training(PyObject* /*module*/, PyObject* /*unused*/) {
  if (watch.asked_step == 0) watch.trainer = PyThread_get_thread_ident();
  return none();
}

PyObject* request_call(PyObject* /*module*/, PyObject* /*unused*/) {
  watch.is_call_wanted = true;
  return none();
}

PyObject* describe_update(PyObject* /*module*/, PyObject* arguments) {
  unsigned long long part_id = 0;
  int group_count = 0;
  if (!PyArg_ParseTuple(arguments, "Ki", &part_id, &group_count)) return nullptr;
  if (probe) probe->update_part(part_id, group_count);
  return none();
}

PyObject* is_in_phase(PyObject* /*module*/, PyObject* /*unused*/) { return PyBool_FromLong(depth); }

PyObject* has_first_step_begun(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(watch.asked_step != 0 || depth > 0 ? 1 : 0);
}

PyObject* is_outside(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(is_outside_phases() ? 1 : 0);
}

PyObject* capture_saved(PyObject* /*module*/, PyObject* arguments) {
  int capture = 0;
  long long events = 0;
  int is_complete = 0;
  if (!PyArg_ParseTuple(arguments, "iLp", &capture, &events, &is_complete)) return nullptr;
  if (trainprof_probe) trainprof_probe->capture_saved(capture, events, is_complete);
  return none();
}

PyObject* identity(PyObject* /*module*/, PyObject* /*unused*/) {
  if (!trainprof_probe) return Py_BuildValue("ii", -1, -1);
  return Py_BuildValue("ii", trainprof_probe->rank(), trainprof_probe->world_size());
}

PyObject* skip_destructors(PyObject* /*module*/, PyObject* /*unused*/) {
  const auto leave = [](int status, void* /*argument*/) {
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(leave, nullptr);
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"watch_steps", watch_steps, METH_VARARGS, nullptr},
    {"claim_training", claim_training, METH_NOARGS, nullptr},
    {"request_call", request_call, METH_NOARGS, nullptr},
    {"describe_update", describe_update, METH_VARARGS, nullptr},
    {"is_in_phase", is_in_phase, METH_NOARGS, nullptr},
    {"has_first_step_begun", has_first_step_begun, METH_NOARGS, nullptr},
    {"is_outside_phases", is_outside, METH_NOARGS, nullptr},
    {"capture_saved", capture_saved, METH_VARARGS, nullptr},
    {"identity", identity, METH_NOARGS, nullptr},
    {"skip_destructors", skip_destructors, METH_NOARGS, nullptr},
    {},
};

}  // namespace

bool enter_phase(const trainprof_api& api, int phase, PyObject* args) {
  if (is_between_phases()) {
    if (phase == TRAINPROF_BACKWARD || phase == TRAINPROF_OPTIMIZER) {
      watch.trainer = PyThread_get_thread_ident();
    }
    if (is_trainer()) count_outer_phase(phase);
    // A barrier or a save during set-up is not the start of the first step.
    const bool is_training =
        watch.asked_step != 0 || (phase != TRAINPROF_COMM_WAIT && phase != TRAINPROF_CHECKPOINT);
    // A prefetcher loads data, and waits, on a stream of its own. So may a save.
    const bool may_be_aside =
        phase == TRAINPROF_DATA || phase == TRAINPROF_COMM_WAIT || phase == TRAINPROF_CHECKPOINT;
    if (is_training && is_trainer() && !(ask(api) && (may_be_aside || update_stream(api, args))))
      return false;
  }
  ++depth;
  if (phase == TRAINPROF_BACKWARD) ++backward_passes;
  return true;
}

bool leave_phase(const trainprof_api& api, int phase, bool has_returned) {
  --depth;
  if (phase == TRAINPROF_BACKWARD) --backward_passes;
  if (!has_returned || !is_between_phases() || !is_trainer() || watch.asked_step == 0) return true;
  return notify_if_step_ended(api) && ask(api);
}

bool is_training_thread() { return is_trainer(); }

bool is_outside_phases() { return depth == 0 && backward_passes == 0; }

bool before_step(const trainprof_api& api) {
  if (!is_between_phases()) return true;
  watch.trainer = PyThread_get_thread_ident();
  // No hook has shown where the first step began.
  return (watch.asked_step != 0 || ask(api, true)) && update_stream(api, nullptr);
}

bool after_step(const trainprof_api& api) {
  return !is_between_phases() || (notify_if_step_ended(api) && ask(api));
}

bool add_step_watch(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
