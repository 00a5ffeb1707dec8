#include "loop_watch.hpp"

#include <cstdint>

#include "built_in.hpp"
#include "loader_waits.hpp"
#include "step_watch.hpp"

namespace trainprof::python {
namespace {

struct LoopCounts {
  std::uint64_t model_calls;
  std::uint64_t backward_calls;
  std::uint64_t updates;
};
LoopCounts loop_counts;

struct Sampler {
  PyObject* callback;
  std::uint64_t wanted_step;  // earlier ones are passed over
  std::uint64_t told_step;
};
Sampler sampler;

// Since Python last took them, and within one step. They are only ever compared.
struct PreparedReducers {
  std::uint64_t step;
  std::array<const PyObject*, 16> addresses;
  Py_ssize_t count;
};
PreparedReducers prepared;

constinit LoaderWaits loader_waits;
constinit thread_local bool is_in_loader = false;  // a data set may use a loader of its own

LoopPosition position_in(std::uint64_t step) {
  return {step, loop_counts.model_calls, loop_counts.backward_calls};
}

// False if Python has raised.
bool offer_sample(std::uint64_t step, const HookedCall& call) {
  if (step < sampler.wanted_step) return true;
  if (std::exchange(sampler.told_step, step) == step && call.phase == TRAINPROF_DATA) return true;
  PyObject* const wanted =
      PyObject_CallFunction(sampler.callback, "iOO", call.phase, call.args, call.kwargs);
  if (!wanted) return false;
  sampler.wanted_step = PyLong_AsUnsignedLongLong(wanted);
  Py_DecRef(wanted);
  return PyErr_Occurred() == nullptr;
}

LoaderSetup setup_of(PyObject* iterator) {
  static PyObject* workers_name;
  static PyObject* persistent_name;
  PyObject* const workers = attribute_of(iterator, workers_name, "_num_workers");
  PyObject* const persists = attribute_of(iterator, persistent_name, "_persistent_workers");
  const LoaderSetup setup{workers ? std::max(0L, PyLong_AsLong(workers)) : 0,
                          persists && PyObject_IsTrue(persists) == 1};
  PyErr_Clear();
  for (PyObject* const each : {workers, persists}) Py_DecRef(each);
  return setup;
}

bool has_live_workers(PyObject* loader) {
  static PyObject* interned;
  PyObject* const iterator = attribute_of(loader, interned, "_iterator");
  Py_DecRef(iterator);
  return iterator && iterator != Py_None;
}

// iter() of a loader, or next() of its iterator.
PyObject* call_loader(const trainprof_api& api, std::uint64_t step, const HookedCall& call) {
  PyObject* const source = PyTuple_GetItem(call.args, 0);
  const bool is_start = PyIter_Check(source) == 0;
  const bool had_workers = is_start && has_live_workers(source);
  loader_waits.move_to(position_in(step));
  if (!is_start && !loader_waits.knows(source)) loader_waits.introduce(source, setup_of(source));

  is_in_loader = true;
  const std::int64_t begin_ns = api.now_ns();
  PyObject* const result = PyObject_Call(call.function, call.args, call.kwargs);
  const std::int64_t ns = api.now_ns() - begin_ns;
  is_in_loader = false;

  if (result && is_start) {
    const LoaderSetup setup = setup_of(result);
    loader_waits.started({result, ns}, setup, setup.workers > 0 && !had_workers);
  } else if (result) {
    loader_waits.fetched({source, ns, call.is_in_side_phase});
  } else if (PyErr_ExceptionMatches(PyExc_StopIteration) != 0) {
    loader_waits.ended({source, ns}, true);
  }
  return result;
}

// It is no PhaseCall, which would forget the phase that an exception under way has left.
PyObject* end_workers(PyObject* /*module*/, PyObject* arguments) {
  PyObject* function = nullptr;
  PyObject* iterator = nullptr;
  if (!PyArg_UnpackTuple(arguments, "end_workers", 2, 2, &function, &iterator)) return nullptr;
  const trainprof_api* const api = probe;
  if (!api || !is_training_thread() || !loader_waits.knows(iterator))
    return PyObject_CallFunctionObjArgs(function, iterator, nullptr);
  loader_waits.move_to(position_in(api->current_step()));
  api->phase_begin(TRAINPROF_DATA);
  const std::int64_t begin_ns = api->now_ns();
  PyObject* const result = PyObject_CallFunctionObjArgs(function, iterator, nullptr);
  loader_waits.ended({iterator, api->now_ns() - begin_ns}, false);
  api->phase_end();
  return result;
}

PyObject* watch_loop(PyObject* /*module*/, PyObject* callback) {
  set_callback(sampler.callback, callback);
  sampler.wanted_step = sampler.told_step = 0;
  loader_waits = {};
  return none();
}

PyObject* step_under_way(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLongLong(probe ? probe->current_step() : 0);
}

PyObject* update_count(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLongLong(loop_counts.updates);
}

PyObject* take_prepared_reducers(PyObject* /*module*/, PyObject* /*unused*/) {
  const Py_ssize_t count = std::exchange(prepared.count, 0);
  PyObject* const ids = PyTuple_New(probe && probe->current_step() == prepared.step ? count : 0);
  for (Py_ssize_t index = 0; ids && index < PyTuple_Size(ids); ++index) {
    PyObject* const id =
        PyLong_FromSize_t(reinterpret_cast<std::size_t>(prepared.addresses[index]));
    PyTuple_SetItem(ids, index, id ? id : none());
  }
  return ids;
}

PyObject* loader_facts(PyObject* /*module*/, PyObject* for_evaluation) {
  if (probe) loader_waits.move_to(position_in(probe->current_step()));
  const std::optional<LoaderTotals> found =
      for_evaluation == Py_True ? loader_waits.of_evaluation() : loader_waits.of_training();
  if (!found) return PyDict_New();
  return Py_BuildValue("{sl si si sL sd sd}", "workers", found->setup.workers, "persistent_workers",
                       found->setup.is_persistent ? 1 : 0, "new_iterator_each_step",
                       found->has_new_iterator_each_step() ? 1 : 0, "worker_starts",
                       static_cast<long long>(found->worker_starts), "worker_startup_seconds",
                       static_cast<double>(found->worker_startup_ns()) / 1e9, "wait_seconds",
                       static_cast<double>(found->wait_ns) / 1e9);
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef loop_methods[] = {
    {"watch_loop", watch_loop, METH_O, nullptr},
    {"end_workers", end_workers, METH_VARARGS, nullptr},
    {"current_step", step_under_way, METH_NOARGS, nullptr},
    {"update_count", update_count, METH_NOARGS, nullptr},
    {"take_prepared_reducers", take_prepared_reducers, METH_NOARGS, nullptr},
    {"loader_facts", loader_facts, METH_O, nullptr},
    {},
};

}  // namespace

void count_outer_phase(int phase) {
  if (phase == TRAINPROF_FORWARD || phase == TRAINPROF_EVAL || phase == TRAINPROF_GENERATE)
    ++loop_counts.model_calls;
  if (phase == TRAINPROF_BACKWARD) ++loop_counts.backward_calls;
  if (phase == TRAINPROF_OPTIMIZER) ++loop_counts.updates;
}

void note_prepared_reducer(const PyObject* reducer) {
  const std::uint64_t step = probe ? probe->current_step() : 0;
  if (step < sampler.wanted_step) return;
  if (std::exchange(prepared.step, step) != step) prepared.count = 0;
  const auto* const end = prepared.addresses.cbegin() + prepared.count;
  if (end != prepared.addresses.cend() &&
      std::find(prepared.addresses.cbegin(), end, reducer) == end)
    prepared.addresses[prepared.count++] = reducer;
}

PyObject* call_in_loop(const trainprof_api& api, const HookedCall& call) {
  const bool is_loader =
      call.phase == TRAINPROF_DATA && !is_in_loader && PyTuple_Size(call.args) > 0;
  if ((is_loader || call.phase == TRAINPROF_BACKWARD || call.phase == TRAINPROF_OPTIMIZER) &&
      sampler.callback && is_training_thread()) {
    const std::uint64_t step = api.current_step();
    if (!offer_sample(step, call)) return nullptr;
    if (is_loader) return call_loader(api, step, call);
  }
  return PyObject_Call(call.function, call.args, call.kwargs);
}

bool add_loop_watch(PyObject* module) { return PyModule_AddFunctions(module, loop_methods) == 0; }

}  // namespace trainprof::python
