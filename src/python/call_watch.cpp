#include "call_watch.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace trainprof::python {
namespace {

// As in _collectives.py. The first four return a Work, and the first three are kinds of channel.
enum Style : std::uint8_t { collective, send, receive, receive_any, blocking, reducer, wait };

// Lives as long as the process, like the attribute that it replaces.
struct Wrapper {
  PyMethodDef definition;
  PyObject* original;
  const char* call;
  Style style;
};

struct Pending {
  const PyObject* work;  // only ever compared
  std::uint64_t ticket;
};

// The GIL guards all of this.
PyObject* channels;
PyObject* find;
std::array<Pending, 256> pending;
std::size_t pending_count;
int reducers_channel = -1;  // from a forward pass whose backward will reduce gradients
std::uint64_t gradients;

// Borrowed. Takes `key`.
PyObject* look_up(PyObject* table, PyObject* key) {
  PyObject* const value = table && key ? PyDict_GetItem(table, key) : nullptr;
  Py_DecRef(key);
  return value;
}

// Negative if the call is not counted, or if Python has raised, as for Ctrl-C.
int channel_of(Style style, PyObject* args) {
  long lane = style == receive_any ? receive : collective;
  if (style == send || style == receive) {
    PyObject* const peer = PyTuple_Size(args) > 2 ? PyTuple_GetItem(args, 2) : nullptr;
    int overflow = 0;
    const long number = peer && PyLong_Check(peer) ? PyLong_AsLongAndOverflow(peer, &overflow) : -1;
    if (number < 0 || number > INT32_MAX) return -1;
    lane = style + 4 * (1 + number);
  }
  PyObject* const owner = PyTuple_GetItem(args, 0);
  PyObject* const lanes = look_up(channels, PyLong_FromVoidPtr(owner));
  if (PyObject* const known = look_up(lanes, PyLong_FromLong(lane)))
    return static_cast<int>(PyLong_AsLong(known));
  PyObject* const found = PyObject_CallFunction(find, "Ol", owner, lane);
  const long channel = found ? PyLong_AsLong(found) : -1;
  Py_DecRef(found);
  return static_cast<int>(channel);
}

std::uint64_t take_ticket(const PyObject* work) {
  for (std::size_t age = 1; age <= pending.size(); ++age) {
    Pending& each = pending[(pending_count - age) % pending.size()];
    if (each.work == work) return std::exchange(each.ticket, 0);
  }
  return 0;
}

PyObject* call_counted(PyObject* self, PyObject* args, PyObject* kwargs) {
  const auto& wrapper = *static_cast<Wrapper*>(PyLong_AsVoidPtr(self));
  const trainprof_api* const api = probe;
  std::uint64_t ticket = 0;
  if (api && find && PyTuple_Size(args) > 0) {
    if (wrapper.style == wait) {
      ticket = take_ticket(PyTuple_GetItem(args, 0));
    } else if (const int channel = channel_of(wrapper.style, args); PyErr_Occurred()) {
      return nullptr;
    } else if (wrapper.style == reducer) {
      reducers_channel = channel;
      gradients = 0;
    } else {
      ticket = api->call_enter(channel, wrapper.call);
    }
  }
  if (ticket == 0) return PyObject_Call(wrapper.original, args, kwargs);

  api->call_state(ticket, TRAINPROF_CALL_AWAITED);
  PyObject* const result = PyObject_Call(wrapper.original, args, kwargs);
  const bool is_pending = result && wrapper.style < blocking;
  if (is_pending) pending[pending_count++ % pending.size()] = {result, ticket};
  api->call_state(ticket, is_pending ? TRAINPROF_CALL_PENDING
                          : result   ? TRAINPROF_CALL_DONE
                                     : TRAINPROF_CALL_FAILED);
  return result;
}

PyObject* counted(PyObject* /*module*/, PyObject* arguments) {
  PyObject* original = nullptr;
  const char* name = nullptr;
  const char* call = nullptr;
  unsigned char style = 0;
  const char* manual = nullptr;
  if (!PyArg_ParseTuple(arguments, "Ossbz", &original, &name, &call, &style, &manual))
    return nullptr;
  auto* const wrapper = static_cast<Wrapper*>(std::malloc(sizeof(Wrapper)));
  if (!wrapper) return PyErr_NoMemory();
  const auto function = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_counted));
  *wrapper = {
      {strdup(name), function, METH_VARARGS | METH_KEYWORDS, manual ? strdup(manual) : nullptr},
      original,
      strdup(call),
      static_cast<Style>(style)};
  if (!wrapper->definition.ml_name) return PyErr_NoMemory();
  Py_IncRef(original);
  PyObject* const self = PyLong_FromVoidPtr(wrapper);
  PyObject* const result = self ? PyCFunction_NewEx(&wrapper->definition, self, nullptr) : nullptr;
  Py_DecRef(self);
  return result;
}

PyObject* watch_calls(PyObject* /*module*/, PyObject* arguments) {
  PyObject* table = nullptr;
  PyObject* function = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &table, &function)) return nullptr;
  set_callback(channels, table);
  set_callback(find, function);
  return none();
}

PyObject* channel(PyObject* /*module*/, PyObject* arguments) {
  const char* group = nullptr;
  const char* members = nullptr;
  int kind = 0;
  int peer = 0;
  int is_on_device = 0;
  if (!PyArg_ParseTuple(arguments, "sziip", &group, &members, &kind, &peer, &is_on_device))
    return nullptr;
  return PyLong_FromLong(probe ? probe->channel(group, members, kind, peer, is_on_device) : -1);
}

PyObject* enter_call(PyObject* /*module*/, PyObject* arguments) {
  int number = 0;
  const char* name = nullptr;
  if (!PyArg_ParseTuple(arguments, "is", &number, &name)) return nullptr;
  return PyLong_FromUnsignedLongLong(probe ? probe->call_enter(number, name) : 0);
}

PyObject* call_state(PyObject* /*module*/, PyObject* arguments) {
  unsigned long long ticket = 0;
  int state = 0;
  if (!PyArg_ParseTuple(arguments, "Ki", &ticket, &state)) return nullptr;
  if (probe) probe->call_state(ticket, state);
  return none();
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CPython's table format.
PyMethodDef methods[] = {
    {"counted", counted, METH_VARARGS, nullptr},
    {"watch_calls", watch_calls, METH_VARARGS, nullptr},
    {"channel", channel, METH_VARARGS, nullptr},
    {"enter_call", enter_call, METH_VARARGS, nullptr},
    {"call_state", call_state, METH_VARARGS, nullptr},
    {},
};

}  // namespace

// Under reentrant checkpointing, the inner passes of one backward come here too.
void await_gradients() {
  if (!probe) return;
  if (reducers_channel >= 0)
    gradients = probe->call_enter(std::exchange(reducers_channel, -1), "DDP's all_reduce");
  probe->call_state(gradients, TRAINPROF_CALL_AWAITED);
}

void end_gradients(int state) {
  if (probe) probe->call_state(gradients, state);
}

bool add_call_watch(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
