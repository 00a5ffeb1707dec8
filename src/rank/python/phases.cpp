#include "phases.hpp"

#include <array>
#include <utility>

#include "batch_watch.hpp"
#include "call_watch.hpp"
#include "forward_watch.hpp"
#include "loop_watch.hpp"
#include "model/phases.hpp"
#include "step_watch.hpp"
#include "stream_watch.hpp"

namespace trainprof::python {
namespace {

struct ThreadState {
  bool in_forward;  // the innermost open phase is forward
  bool is_waiting;  // the innermost open phase is one from begin_wait()
  int side_phases;  // that are open. Modules need no attention inside them

  // The phases of the marked blocks that are open.
  std::array<std::uint8_t, 64> blocks;
  std::size_t block_count;
  int optimizer_blocks;
  std::uint64_t optimizer_in_block;  // whose update counts when those have ended
};
constinit thread_local ThreadState thread{};

bool is_side_phase(int phase) { return model::is_side_phase(static_cast<model::Phase>(phase)); }

// The innermost phase that the latest exception left, for as long as no other phase has begun.
struct Failure {
  const PyObject* type;  // only ever compared
  int phase;
};
Failure failure;

void note_failure(int phase) {
  if (failure.type == nullptr)
    failure = {PyErr_Occurred(), thread.is_waiting ? TRAINPROF_COMM_WAIT : phase};
  if (thread.is_waiting) end_gradients(TRAINPROF_CALL_FAILED);
}

// Returns whether the thread was waiting.
bool set_waiting(bool is_waiting) {
  const bool was_waiting = std::exchange(thread.is_waiting, is_waiting);
  if (probe && was_waiting) probe->phase_end();
  if (probe && is_waiting) {
    const WaitSite site = gradients_site();
    probe->wait_begin(site.number, site.holds_host ? 1 : 0);
  }
  return was_waiting;
}

PyObject* call_in_phase(PyObject* /*module*/, PyObject* arguments) {
  // PyArg_ParseTuple would take as long as all the rest.
  const Py_ssize_t count = PyTuple_Size(arguments);
  PyObject* const args = count >= 4 ? PyTuple_GetItem(arguments, 2) : nullptr;
  PyObject* const kwargs = count >= 4 ? PyTuple_GetItem(arguments, 3) : nullptr;
  if (!args || !PyTuple_Check(args) || !PyDict_Check(kwargs))
    return PyErr_Format(PyExc_TypeError, "expected a phase, a function, a tuple and a dict");
  const auto phase = static_cast<int>(PyLong_AsLong(PyTuple_GetItem(arguments, 0)));
  PyObject* const function = PyTuple_GetItem(arguments, 1);
  const std::uint64_t optimizer_id =
      count > 4 ? PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(arguments, 4)) : 0;
  if (PyErr_Occurred()) return nullptr;
  const trainprof_api* const api = probe;
  const bool is_forward = phase == TRAINPROF_FORWARD;
  if (is_forward && thread.side_phases > 0) return PyObject_Call(function, args, kwargs);
  if (api && is_forward && !before_forward(args, kwargs, thread.in_forward)) return nullptr;
  if (!api || (is_forward && thread.in_forward)) return PyObject_Call(function, args, kwargs);

  PhaseCall call;
  if (!call.begin(*api, phase, args, {0, true}, kwargs)) return nullptr;
  if (phase == TRAINPROF_BACKWARD) begin_gradients();
  return call.end(call_in_loop(*api, {phase, function, args, kwargs, thread.side_phases > 0}),
                  optimizer_id);
}

PyObject* passes_over(PyObject* /*module*/, PyObject* called) {
  if (probe) note_module_call();
  return PyBool_FromLong(
      !probe || thread.side_phases > 0 || (thread.in_forward && !is_watched(called)) ? 1 : 0);
}

// Lets captures and the GPU's clock follow, as at a hooked call. False if Python has raised.
bool pass_edge_of_block(const trainprof_api& api, int phase) {
  return enter_phase(api, phase, nullptr) && leave_phase(api, phase, true);
}

PyObject* begin_block(PyObject* /*module*/, PyObject* number) {
  const auto phase = static_cast<int>(PyLong_AsLong(number));
  const trainprof_api* const api = probe;
  if (PyErr_Occurred() || (api && !pass_edge_of_block(*api, phase))) return nullptr;
  if (!api || thread.block_count++ >= thread.blocks.size()) return none();
  if (is_outermost()) before_outermost_call(phase, nullptr, nullptr);
  thread.blocks[thread.block_count - 1] = static_cast<std::uint8_t>(phase);
  if (is_side_phase(phase)) ++thread.side_phases;
  if (phase == TRAINPROF_OPTIMIZER) ++thread.optimizer_blocks;
  api->phase_begin(phase);
  return none();
}

PyObject* end_block(PyObject* /*module*/, PyObject* /*unused*/) {
  const trainprof_api* const api = probe;
  if (thread.block_count == 0 || --thread.block_count >= thread.blocks.size()) return none();
  const int phase = thread.blocks[thread.block_count];
  if (is_side_phase(phase)) --thread.side_phases;
  if (phase == TRAINPROF_OPTIMIZER) --thread.optimizer_blocks;
  const std::uint64_t optimizer_id =
      thread.optimizer_blocks == 0 ? std::exchange(thread.optimizer_in_block, 0) : 0;
  if (!api) return none();
  if (optimizer_id != 0) {
    api->update_end(optimizer_id);
  } else {
    api->phase_end();
  }
  return pass_edge_of_block(*api, model::other) ? none() : nullptr;
}

PyObject* begin_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  set_waiting(true);
  await_gradients();
  return none();
}

PyObject* end_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  end_gradients(TRAINPROF_CALL_DONE);
  set_waiting(false);
  return none();
}

PyObject* phase_failed_with(PyObject* /*module*/, PyObject* type) {
  const auto phase = static_cast<std::size_t>(failure.phase);
  if (type != failure.type || phase >= model::measured_phase_count) return none();
  const std::string_view name = model::phase_names[phase];
  return PyUnicode_FromStringAndSize(name.data(), static_cast<Py_ssize_t>(name.size()));
}

PyObject* phase_number(PyObject* /*module*/, PyObject* name) {
  for (const model::PhaseInfo& phase : model::phases) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
    if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, phase.name.data()) == 0)
      return PyLong_FromLong(phase.value);
  }
  PyObject* known = PyUnicode_FromString("");
  for (const model::PhaseInfo& phase : model::phases) {
    const char* const separator = phase.value == 0 ? "" : ", ";
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
    PyUnicode_AppendAndDel(&known, PyUnicode_FromFormat("%s%s", separator, phase.name.data()));
  }
  if (known) PyErr_Format(PyExc_ValueError, "there is no phase %R; the phases are %U", name, known);
  Py_DecRef(known);
  return nullptr;
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"call_in_phase", call_in_phase, METH_VARARGS, nullptr},
    {"passes_over", passes_over, METH_O, nullptr},
    {"begin_block", begin_block, METH_O, nullptr},
    {"end_block", end_block, METH_NOARGS, nullptr},
    {"begin_wait", begin_wait, METH_NOARGS, nullptr},
    {"end_wait", end_wait, METH_NOARGS, nullptr},
    {"phase_number", phase_number, METH_O, nullptr},
    {"phase_failed_with", phase_failed_with, METH_O, nullptr},
    {},
};

}  // namespace

bool PhaseCall::begin(const trainprof_api& api, int phase, PyObject* args, WaitSite site,
                      PyObject* kwargs) {
  is_outermost_ = phase != TRAINPROF_COMM_WAIT && is_outermost();
  if (is_outermost_ && !before_outermost_call(phase, args, kwargs)) return false;
  if (!enter_phase(api, phase, args)) return false;
  if (is_side_phase(phase)) ++thread.side_phases;
  api_ = &api;
  args_ = args;
  phase_ = phase;
  was_waiting_ = set_waiting(false);
  was_in_forward_ = std::exchange(thread.in_forward, phase == TRAINPROF_FORWARD);
  if (phase == TRAINPROF_COMM_WAIT) {
    api.wait_begin(site.number, site.holds_host ? 1 : 0);
  } else {
    api.phase_begin(phase);
  }
  failure.type = nullptr;
  return true;
}

PyObject* PhaseCall::end(PyObject* result, std::uint64_t optimizer_id) const {
  if (!result) note_failure(phase_);
  set_waiting(false);
  if (result && optimizer_id != 0) {
    if (thread.optimizer_blocks > 0) thread.optimizer_in_block = optimizer_id;
    api_->update_end(optimizer_id);
  } else {
    api_->phase_end();
  }
  if (is_side_phase(phase_)) --thread.side_phases;
  if (is_outermost_) after_outermost_call(phase_, args_, result);
  thread.in_forward = was_in_forward_;
  set_waiting(was_waiting_);
  if (leave_phase(*api_, phase_, result != nullptr)) return result;
  Py_DecRef(result);
  return nullptr;
}

bool is_outermost() { return is_outside_phases() && thread.side_phases == 0; }

bool add_phases(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
