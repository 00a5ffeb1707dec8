// A stand-in for libcupti, compiled against NVIDIA's headers, that enforces their rules. With
// OLD_CUPTI it has CUDA 12's kernel records, and cannot trace single calls. From the environment:
//
//   STAND_IN_CUPTI_VERSION   what it claims to be
//   STAND_IN_CUPTI_TAKEN     another client has subscribed
//   STAND_IN_CUPTI_CLOCK     another client has left it a clock, that far from the monotonic one
//   STAND_IN_CUPTI_DROPS     it has no room for that many kernels, the first ones
#include <unistd.h>

#include <fstream>
#include <map>
#include <set>
#include <utility>

#include "cupti_buffers.hpp"

namespace {

using stand_in::require;
using stand_in::Work;

#ifdef OLD_CUPTI
using Kernel = CUpti_ActivityKernel9;
constexpr std::uint32_t own_version = 22;
#else
using Kernel = CUpti_ActivityKernel10;
constexpr std::uint32_t own_version = CUPTI_API_VERSION;
#endif

long setting(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stol(text);
}

struct State {
  stand_in::Buffers buffers;
  pid_t owner = getpid();
  CUpti_CallbackFunc subscriber = nullptr;
  std::set<std::uint32_t> callbacks;
  std::set<CUpti_ActivityKind> kinds;
  std::set<std::uint32_t> calls;
  bool is_attached = false;
  bool has_system_thread_ids = false;
  long drops_left = setting("STAND_IN_CUPTI_DROPS", 0);
};
State& state = *new State;

CUptiResult change(const auto& function) {
  const std::lock_guard lock(state.buffers.mutex);
  function();
  return CUPTI_SUCCESS;
}

// Times are those of CLOCK_REALTIME.
std::uint64_t stamp(std::int64_t ns) {
  static const std::int64_t offset_ns =
      setting("STAND_IN_CUPTI_CLOCK", time(nullptr) * 1'000'000'000 - stand_in::now_ns());
  return ns + offset_ns;
}

thread_local bool is_leaving_call = false;

template <typename Record>
void add_work(Record record, const Work& work) {
  if (!state.kinds.contains(record.kind)) return;
  record.start = stamp(work.begin_ns);
  record.end = stamp(work.end_ns);
  record.streamId = work.stream;
  const bool traces_calls =
      !state.calls.empty() || state.kinds.contains(CUPTI_ACTIVITY_KIND_DRIVER);
  record.correlationId = traces_calls ? work.correlation : 0;
  record.graphId = work.graph;
  state.buffers.add(record, work.end_ns);
}

void on_work(const Work& work) {
  const std::lock_guard lock(state.buffers.mutex);
  if (work.kind == Work::Kind::copy) {
    add_work(CUpti_ActivityMemcpy6{CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                   CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                   CUPTI_ACTIVITY_MEMORY_KIND_DEVICE},
             work);
  } else if (work.kind == Work::Kind::memset) {
    add_work(CUpti_ActivityMemset4{.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                   .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE},
             work);
  } else if (state.drops_left > 0) {
    --state.drops_left;
    ++state.buffers.dropped;
  } else {
    add_work(Kernel{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = work.name}, work);
  }
}

void on_call(const stand_in::Call& call) {
  std::unique_lock lock(state.buffers.mutex);
  if (state.kinds.contains(CUPTI_ACTIVITY_KIND_DRIVER) || state.calls.contains(call.id)) {
    const auto thread =
        static_cast<std::uint32_t>(state.has_system_thread_ids ? gettid() : pthread_self());
    state.buffers.add(CUpti_ActivityAPI{CUPTI_ACTIVITY_KIND_DRIVER, call.id, stamp(call.begin_ns),
                                        stamp(call.end_ns), 0, thread, call.correlation},
                      0);
  }
  const CUpti_CallbackFunc subscriber =
      state.callbacks.contains(call.id) ? state.subscriber : nullptr;
  lock.unlock();
  for (const auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    const CUpti_CallbackData data{.callbackSite = site, .correlationId = call.correlation};
    is_leaving_call = site == CUPTI_API_EXIT;
    if (subscriber != nullptr) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, call.id, &data);
  }
  is_leaving_call = false;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,readability-named-parameter)
extern "C" {

CUptiResult cuptiGetVersion(uint32_t* version) {
  return change([&] { *version = setting("STAND_IN_CUPTI_VERSION", own_version); });
}
CUptiResult cuptiGetResultString(CUptiResult, const char**) {
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  static constexpr stand_in::Tool tool{on_call, on_work};
  if (state.subscriber != nullptr || setting("STAND_IN_CUPTI_TAKEN", 0) != 0)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  stand_in::attach(&tool);
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return change([&] { state.subscriber = callback, state.is_attached = true; });
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  return change([] { state.subscriber = nullptr, state.callbacks.clear(); });
}
CUptiResult cuptiFinalize() {
  require(state.buffers.is_empty(), "buffers are flushed before CUPTI detaches");
  require(is_leaving_call, "CUPTI detaches on the way out of a CUDA call");
  return change([] { state.is_attached = false; });
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle, CUpti_CallbackDomain,
                                CUpti_CallbackId id) {
  return change(
      [&] { is_on != 0 ? void(state.callbacks.insert(id)) : void(state.callbacks.erase(id)); });
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  static const std::map<std::uint32_t, const char*> names{
      {CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion, "cuDriverGetVersion"},
      {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "cuLaunchKernel"},
      {CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, "cuGraphLaunch"},
      {CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, "cuMemcpyHtoDAsync_v2"},
      {CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async, "cuMemsetD8Async"},
      {CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize, "cuStreamSynchronize"}};
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || !names.contains(id))
    return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names.at(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  return change(
      [&] { state.has_system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM; });
}
CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  *timestamp = stamp(stand_in::now_ns());
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  require(state.subscriber != nullptr, "a client subscribes first");
  return change([&] { state.buffers.request = request, state.buffers.complete = complete; });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  require(state.subscriber != nullptr && state.buffers.request != nullptr,
          "a client subscribes first");
  stand_in::require_no_harm_to_graphs();
  require(kind != CUPTI_ACTIVITY_KIND_KERNEL, "kernels are not serialised");
  return change([&] { state.kinds.insert(kind); });
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return change([&] { state.kinds.erase(kind); });
}
#ifndef OLD_CUPTI
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t is_on) {
  return change([&] { is_on != 0 ? void(state.calls.insert(id)) : void(state.calls.erase(id)); });
}
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId, uint8_t) { return CUPTI_SUCCESS; }
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  require(getpid() == state.owner, "a forked child does not flush: it would wait for ever");
  stand_in::require_no_harm_to_graphs();
  state.buffers.flush((flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0);
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  return change([&] { *count = std::exchange(state.buffers.dropped, 0); });
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  static const auto& sizes = *new std::map<CUpti_ActivityKind, std::size_t>{
      {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, sizeof(Kernel)},
      {CUPTI_ACTIVITY_KIND_MEMCPY, sizeof(CUpti_ActivityMemcpy6)},
      {CUPTI_ACTIVITY_KIND_MEMSET, sizeof(CUpti_ActivityMemset4)},
      {CUPTI_ACTIVITY_KIND_DRIVER, sizeof(CUpti_ActivityAPI)}};
  uint8_t* const next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + sizes.at((*record)->kind);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

// What cuda_rank's action `stand-in` calls.

void stand_in_expect_off(const char*) {
  change(
      [] { require(state.kinds.empty() && state.calls.empty(), "all is off outside a window"); });
}

void stand_in_expect_free(const char*) {
  stand_in_expect_off(nullptr);
  require(state.subscriber == nullptr && !state.is_attached, "CUPTI is as a first client finds it");
}

// Lines of kind (0 to 2, or 3 for a launch), stream, correlation, beginning and end before now, and
// name.
void stand_in_replay(const char* path) {
  std::ifstream lines(path);
  const std::int64_t now = stand_in::now_ns();
  Work work;
  std::string name;
  for (int kind = 0;
       lines >> kind >> work.stream >> work.correlation >> work.begin_ns >> work.end_ns &&
       lines.get() && std::getline(lines, name);) {
    const std::int64_t begin_ns = now - work.begin_ns;
    const std::int64_t end_ns = now - work.end_ns;
    if (kind == 3) {
      on_call({CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, work.correlation, begin_ns, end_ns});
    } else {
      on_work({static_cast<Work::Kind>(kind), strdup(name.c_str()), begin_ns, end_ns, work.stream,
               work.correlation});
    }
  }
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,readability-named-parameter)
