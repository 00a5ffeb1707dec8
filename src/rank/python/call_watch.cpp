#include "call_watch.hpp"

#include <array>
#include <cstdint>

#include "built_in.hpp"
#include "gpu_watch.hpp"
#include "loop_watch.hpp"
#include "stream_watch.hpp"

namespace trainprof::python {
namespace {

// As in _collectives.py. The first five return a Work, and the first three are kinds of channel.
enum Style : std::uint8_t {
  collective,
  send,
  receive,
  receive_any,
  barrier,
  blocking,
  reducer,
  wait,
  begin_batch,
  end_batch
};

struct Channel {
  int number;  // negative if calls are not counted
  Queues queues;

  QueueId queue() const { return {QueueId::Kind::channel, static_cast<std::uintptr_t>(number)}; }
};

struct KnownChannel {
  const PyObject* owner;  // only ever compared
  long lane;
  Channel channel;
};

struct Pending {
  const PyObject* work;  // only ever compared
  std::uint64_t ticket;
  std::uint32_t site;
  Communication::Position position;  // 0 unless it is queued on a stream
};

// The GIL guards all of this.
PyObject* channels;
PyObject* find;
std::array<KnownChannel, 16> recent_channels;  // a cache of `channels`
std::array<Pending, 256> pending;
std::size_t pending_count;
// From a forward pass whose backward will reduce gradients.
std::optional<Channel> reducers_channel;
bool are_gradients_queued;
std::uint64_t gradients;
// Calls between _start_coalescing and _end_coalescing are launched together, by the latter.
constinit thread_local bool is_batching = false;

// Python may have raised, as for Ctrl-C.
Channel channel_of(int style, PyObject* args) {
  long lane = style == receive_any ? receive : collective;
  if (style == send || style == receive) {
    PyObject* const peer = PyTuple_Size(args) > 2 ? PyTuple_GetItem(args, 2) : nullptr;
    int overflow = 0;
    const long number = peer && PyLong_Check(peer) ? PyLong_AsLongAndOverflow(peer, &overflow) : -1;
    if (number < 0 || number > INT32_MAX) return {-1};
    lane = style + 4 * (1 + number);
  }
  PyObject* const owner = PyTuple_GetItem(args, 0);
  KnownChannel& recent = recent_channels[(reinterpret_cast<std::uintptr_t>(owner) / 16 + lane) %
                                         recent_channels.size()];
  if (recent.owner == owner && recent.lane == lane) return recent.channel;
  PyObject* const lanes = look_up(channels, PyLong_FromVoidPtr(owner));
  PyObject* const known = look_up(lanes, PyLong_FromLong(lane));
  PyObject* const found = known ? nullptr : PyObject_CallFunction(find, "Ol", owner, lane);
  const long code = known || found ? PyLong_AsLong(known ? known : found) : 0;
  Py_DecRef(found);
  const Channel channel{static_cast<int>(code / 4 - 1), static_cast<Queues>(code % 4)};
  if (known) recent = {owner, lane, channel};
  return channel;
}

bool is_queued_call(Channel channel, int style, PyObject* args) {
  if (style == barrier) return false;
  const bool has_tensors = style != end_batch && style != reducer && PyTuple_Size(args) > 1;
  return is_queued(channel.queues, has_tensors ? PyTuple_GetItem(args, 1) : nullptr);
}

// Before PyTorch 2.8 all are, but few say so.
bool is_asynchronous(int style, PyObject* args, PyObject* kwargs) {
  static PyObject* interned;
  if (style != collective) return style != barrier && style != end_batch;
  PyObject* const named = kwargs ? PyDict_GetItemString(kwargs, "opts") : nullptr;
  return is_set(named ? named : PyTuple_GetItem(args, PyTuple_Size(args) - 1), interned, "asyncOp");
}

PyObject* call_shown(const trainprof_api& api, std::uint64_t ticket, int state_after,
                     const Wrapper& wrapper, PyObject* args, PyObject* kwargs) {
  if (ticket != 0) api.call_state(ticket, TRAINPROF_CALL_AWAITED);
  PyObject* const result = PyObject_Call(wrapper.original, args, kwargs);
  if (ticket != 0) api.call_state(ticket, result ? state_after : TRAINPROF_CALL_FAILED);
  return result;
}

PyObject* call_wait(const trainprof_api& api, const Wrapper& wrapper, PyObject* args,
                    PyObject* kwargs) {
  const PyObject* const self = PyTuple_GetItem(args, 0);
  Pending work{};
  for (std::size_t age = 1; age <= pending.size() && !work.work; ++age) {
    Pending& each = pending[(pending_count - age) % pending.size()];
    if (each.work != self) continue;
    work = each;
    each.ticket = 0;
  }
  const auto call = [&] {
    return call_shown(api, work.ticket, TRAINPROF_CALL_DONE, wrapper, args, kwargs);
  };
  // With a timeout, NCCL's wait blocks too.
  const bool holds_host = work.position == 0 || argument_of(args, kwargs, 1, "timeout") != nullptr;
  if (const std::optional<QueueId> stream = holds_host ? std::nullopt : side_stream()) {
    note_awaited_by(*stream, work.position);
    return call();
  }
  return call_as_wait(api, {work.site + 1, holds_host}, [&] {
    PyObject* const result = call();
    if (work.position != 0) note_awaited(work.position);
    return result;
  });
}

// NCCL runs a blocking collective on the caller's stream, and returns no Work.
PyObject* call_launch(const trainprof_api& api, Channel channel, const Wrapper& wrapper,
                      PyObject* args, PyObject* kwargs) {
  if (wrapper.style == end_batch) is_batching = false;
  const std::uint64_t ticket =
      wrapper.style == end_batch ? 0 : api.call_enter(channel.number, wrapper.call);
  const bool queued = !is_batching && is_queued_call(channel, wrapper.style, args);
  const bool is_blocking =
      training_stream() && !is_batching && !is_asynchronous(wrapper.style, args, kwargs);
  const std::optional<QueueId> stream = queued && is_blocking ? side_stream() : std::nullopt;
  const auto site = static_cast<std::uint32_t>((reinterpret_cast<std::uintptr_t>(&wrapper) << 8) +
                                               2 * static_cast<unsigned>(channel.number));
  const Communication::Position launched =
      stream ? note_launch(*stream) : (queued && !is_blocking ? note_launch(channel.queue()) : 0);
  const auto call = [&] {
    PyObject* const result = call_shown(api, ticket, TRAINPROF_CALL_PENDING, wrapper, args, kwargs);
    if (result && result != Py_None) {
      const bool did_not_block = queued && is_blocking;
      const Communication::Position position =
          did_not_block ? note_launch(channel.queue()) : launched;
      pending[pending_count++ % pending.size()] = {result, ticket, site, position};
    } else if (queued) {
      note_blocking_collective();
    }
    return result;
  };
  return is_blocking && !stream ? call_as_wait(api, {site, !queued}, call) : call();
}

PyObject* call_counted(PyObject* self, PyObject* args, PyObject* kwargs) {
  const Wrapper& wrapper = Wrapper::of(self);
  const trainprof_api* const api = probe;
  if (!api || !find || PyTuple_Size(args) == 0)
    return PyObject_Call(wrapper.original, args, kwargs);
  if (wrapper.style == wait) return call_wait(*api, wrapper, args, kwargs);
  const Channel channel = channel_of(wrapper.style, args);
  if (PyErr_Occurred()) return nullptr;
  switch (wrapper.style) {
    case blocking:
      return call_shown(*api, api->call_enter(channel.number, wrapper.call), TRAINPROF_CALL_DONE,
                        wrapper, args, kwargs);
    case reducer:
      reducers_channel = channel;
      note_prepared_reducer(PyTuple_GetItem(args, 0));
      are_gradients_queued = is_queued_call(channel, reducer, args);
      gradients = 0;
      return PyObject_Call(wrapper.original, args, kwargs);
    case begin_batch: {
      PyObject* const result = PyObject_Call(wrapper.original, args, kwargs);
      is_batching = result != nullptr;
      return result;
    }
    default:
      return call_launch(*api, channel, wrapper, args, kwargs);
  }
}

PyObject* counted(PyObject* /*module*/, PyObject* arguments) {
  return make_wrapper(call_counted, arguments);
}

PyObject* watch_calls(PyObject* /*module*/, PyObject* arguments) {
  PyObject* table = nullptr;
  PyObject* function = nullptr;
  if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &table, &function)) return nullptr;
  recent_channels = {};
  set_callback(channels, table);
  set_callback(find, function);
  return none();
}

PyObject* channels_changed(PyObject* /*module*/, PyObject* /*unused*/) {
  recent_channels = {};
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
    {"channels_changed", channels_changed, METH_NOARGS, nullptr},
    {"channel", channel, METH_VARARGS, nullptr},
    {"enter_call", enter_call, METH_VARARGS, nullptr},
    {"call_state", call_state, METH_VARARGS, nullptr},
    {},
};

}  // namespace

void begin_gradients() {
  if (reducers_channel && are_gradients_queued) note_launch(reducers_channel->queue());
}

WaitSite gradients_site() { return {1U << 30, !are_gradients_queued}; }

// Under reentrant checkpointing, the inner passes of one backward come here too.
void await_gradients() {
  if (!probe) return;
  if (const std::optional<Channel> channel = std::exchange(reducers_channel, std::nullopt))
    gradients = probe->call_enter(channel->number, "DDP's all_reduce");
  probe->call_state(gradients, TRAINPROF_CALL_AWAITED);
}

void end_gradients(int state) {
  if (gradients != 0 && are_gradients_queued) note_gradients_awaited();
  if (probe) probe->call_state(gradients, state);
}

bool add_call_watch(PyObject* module) { return PyModule_AddFunctions(module, methods) == 0; }

}  // namespace trainprof::python
