#include "batch_watch.hpp"

#include <pthread.h>

#include "built_in.hpp"
#include "evaluation_finder.hpp"
#include "phases.hpp"
#include "step_watch.hpp"

namespace trainprof::python {
namespace {

PyObject* is_grad_enabled;
PyObject* has_weights;
PyObject* tensor_type;
bool has_optimizer;
bool has_backward;

struct KnownModel {
  const PyObject* module;  // both are only ever compared
  const PyTypeObject* type;
};

struct Loop {
  EvaluationFinder evaluation{[](int change) {
    if (probe) probe->evaluation(change);
  }};
  std::array<KnownModel, 8> models{};  // a cache of `has_weights`

  // For the steps of a job that applies no optimizer.
  bool uses_loader = false;
  bool expects_backward = false;  // from then on, batches without one are part of the next step
  bool has_batch_had_backward = false;
  std::uint64_t batches_with_backward = 0;
  const void* called = nullptr;       // the model of the call under way, if that is one
  const void* first_model = nullptr;  // the first to have returned from the current batch
};
constinit thread_local Loop loop;

bool is_training_job() { return has_optimizer || has_backward; }

// An optimizer may never be used.
bool are_batches_steps() { return probe && probe->current_step() == 1; }

// Takes `answer`. Python may have raised.
bool is_true(PyObject* answer) {
  Py_DecRef(answer);
  return answer == Py_True;
}

bool has_gradients() { return is_true(PyObject_CallNoArgs(is_grad_enabled)); }

bool is_model(PyObject* module) {
  KnownModel& known =
      loop.models[reinterpret_cast<std::uintptr_t>(module) / 16 % 1021 % loop.models.size()];
  if (known.module == module && known.type == Py_TYPE(module)) return true;
  if (!is_true(PyObject_CallFunctionObjArgs(has_weights, module, nullptr))) return false;
  known = {module, Py_TYPE(module)};
  return true;
}

bool is_in_training_mode(PyObject* module) {
  static PyObject* interned;
  return is_set(module, interned, "training");
}

InputShape shape_of(PyObject* tensor) {
  static PyObject* interned;
  PyObject* const sizes = attribute_of(tensor, interned, "shape");
  InputShape shape;
  const Py_ssize_t count = sizes && PyTuple_Check(sizes) ? PyTuple_Size(sizes) : 0;
  for (Py_ssize_t index = 0; index < count; ++index) {
    PyObject* const item = PyTuple_GetItem(sizes, index);
    const std::int64_t size = PyLong_Check(item) ? PyLong_AsLongLong(item) : 0;  // or symbolic
    if (index == 0) shape.rows = size;
    if (index == 1) shape.columns = size;
    shape.elements = (index == 0 ? 1 : shape.elements) * static_cast<double>(size);
  }
  Py_DecRef(sizes);
  return shape;
}

// Not of subclasses of Tensor, which would run the job's code.
InputShapes input_shapes(PyObject* args, PyObject* kwargs) {
  InputShapes shapes{};
  std::size_t count = 0;
  const auto add = [&](PyObject* value) {
    if (count < shapes.size() && reinterpret_cast<PyObject*>(Py_TYPE(value)) == tensor_type)
      shapes[count++] = shape_of(value);
  };
  for (Py_ssize_t index = 1; index < PyTuple_Size(args); ++index) add(PyTuple_GetItem(args, index));
  PyObject* value = nullptr;
  for (Py_ssize_t place = 0; kwargs && PyDict_Next(kwargs, &place, nullptr, &value);) add(value);
  return shapes;
}

void end_batch(int event = TRAINPROF_BATCH_ENDS) {
  if (!loop.first_model || (loop.expects_backward && !loop.has_batch_had_backward)) return;
  loop.first_model = nullptr;
  loop.has_batch_had_backward = false;
  if (are_batches_steps()) probe->batch(event);
}

void before_data(PyObject* source) {
  loop.uses_loader = true;
  if (is_training_job()) {
    if (PyIter_Check(source) != 0) {
      loop.evaluation.fetch(source, loop.evaluation.may_be_evaluating() && has_gradients());
    } else {
      if (!loop.evaluation.is_evaluating()) end_batch();
      loop.evaluation.start_loader(has_gradients());
    }
  }
  end_batch();
}

// Without a loader, a batch ends when its first model is called again.
void before_model(PyObject* model) {
  if (!loop.uses_loader && model == loop.first_model) end_batch();
  loop.called = model;
}

void before_pass(PyObject* module, PyObject* args, PyObject* kwargs) {
  const bool with_gradients = has_gradients();
  if (PyErr_Occurred() || !probe) return;
  const std::uint64_t step = probe->current_step();
  if (step > 1 && with_gradients && !loop.evaluation.has_candidate()) return;
  // Losses, metrics and transforms have no weights. Nor has a quantized model, which may score.
  if (!is_model(module)) {
    if (loop.uses_loader && !is_training_job()) before_model(module);
    return;
  }
  before_model(module);
  if (!is_training_job()) return;
  ModulePass pass{module, with_gradients, !is_in_training_mode(module),
                  step > 1 ? step : 1 + loop.batches_with_backward};
  if (with_gradients && !pass.is_in_eval_mode) loop.expects_backward = true;
  if (!with_gradients || !loop.evaluation.knows_training_input())
    pass.inputs = input_shapes(args, kwargs);
  loop.evaluation.pass(pass);
}

PyObject* watch_batches(PyObject* /*module*/, PyObject* arguments) {
  PyObject* grad_function = nullptr;
  PyObject* weights_function = nullptr;
  PyObject* type = nullptr;
  if (!PyArg_ParseTuple(arguments, "OOO", &grad_function, &weights_function, &type)) return nullptr;
  set_callback(is_grad_enabled, grad_function);
  set_callback(has_weights, weights_function);
  set_callback(tensor_type, type);
  return none();
}

PyObject* note_optimizer(PyObject* /*module*/, PyObject* /*unused*/) {
  has_optimizer = true;
  if (trainprof_probe) trainprof_probe->batch(TRAINPROF_BATCH_OPTIMIZER_MADE);
  return none();
}

PyObject* note_finish(PyObject* /*module*/, PyObject* /*unused*/) {
  end_last_batch();
  if (probe) probe->batch(TRAINPROF_BATCH_JOB_FINISHED);
  return none();
}

PyObject* is_training(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(probe && is_training_job() ? 1 : 0);
}

PyObject* is_on_training_thread(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(is_training_thread() ? 1 : 0);
}

// Called for every layer, by some frameworks in every step.
PyObject* note_train(PyObject* /*module*/, PyObject* /*unused*/) {
  if (loop.evaluation.has_candidate() && is_outermost()) loop.evaluation.call_train();
  return none();
}

PyObject* note_eval(PyObject* /*module*/, PyObject* layer) {
  if (probe && is_training_job() && is_outermost()) {
    end_batch();
    loop.evaluation.call_eval(is_in_training_mode(layer));
  }
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"watch_batches", watch_batches, METH_VARARGS, nullptr},
    {"note_optimizer", note_optimizer, METH_NOARGS, nullptr},
    {"note_finish", note_finish, METH_NOARGS, nullptr},
    {"is_training", is_training, METH_NOARGS, nullptr},
    {"is_training_thread", is_on_training_thread, METH_NOARGS, nullptr},
    {"note_train", note_train, METH_NOARGS, nullptr},
    {"note_eval", note_eval, METH_O, nullptr},
    {},
};

PyObject* subject_of(PyObject* args) {
  return args && PyTuple_Size(args) > 0 ? PyTuple_GetItem(args, 0) : nullptr;
}

}  // namespace

bool before_outermost_call(int phase, PyObject* args, PyObject* kwargs) {
  if (!is_grad_enabled) return true;
  loop.called = nullptr;
  if (phase == TRAINPROF_BACKWARD || phase == TRAINPROF_OPTIMIZER) {
    has_backward = loop.expects_backward = true;
    if (!std::exchange(loop.has_batch_had_backward, true)) ++loop.batches_with_backward;
    loop.evaluation.train();
  }
  PyObject* const subject = subject_of(args);
  if (!subject) return true;
  if (phase == TRAINPROF_DATA) before_data(subject);
  if (phase == TRAINPROF_FORWARD) before_pass(subject, args, kwargs);
  if (phase == TRAINPROF_GENERATE) {
    loop.evaluation.generate();
    before_model(subject);
  }
  return PyErr_Occurred() == nullptr;
}

void after_outermost_call(int phase, PyObject* args, PyObject* result) {
  if (result && loop.called && !loop.first_model && are_batches_steps())
    loop.first_model = loop.called;
  PyObject* const source = phase == TRAINPROF_DATA ? subject_of(args) : nullptr;
  if (!source || !is_training_job()) return;
  if (!result) return loop.evaluation.loader_ran_out(source);
  if (PyIter_Check(source) == 0) loop.evaluation.loader_started(source, result);
}

void end_last_batch() {
  end_batch(TRAINPROF_BATCH_HAS_ENDED);
  loop.evaluation.finish();
}

bool add_batch_watch(PyObject* module) {
  pthread_atfork(nullptr, nullptr, [] { loop = {}; });  // as the probe forgets its phases
  return PyModule_AddFunctions(module, methods) == 0;
}

}  // namespace trainprof::python
