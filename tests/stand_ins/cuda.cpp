// A stand-in for the CUDA driver and its GPU, compiled against NVIDIA's header. Work takes real
// time: each stream is a clock that runs ahead of the host's by what is queued on it.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "gpu.hpp"

using stand_in::now_ns;
using stand_in::require;
using stand_in::Work;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,readability-named-parameter)
struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUstream_st {
  std::uint32_t number = 0;
  std::int64_t free_ns = 0;
  CUgraph capturing = nullptr;
};
struct CUevent_st {
  std::int64_t passed_ns = 0;
};

namespace {

std::mutex mutex;
std::atomic<const stand_in::Tool*> tool;
std::atomic<std::uint32_t> last_correlation;
std::atomic<bool> is_capturing;
CUstream_st default_stream{7};
thread_local CUcontext context = nullptr;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream_st& stream_of(CUstream stream) { return stream == nullptr ? default_stream : *stream; }

// The times of a node are its duration until it is queued.
CUresult call(std::uint32_t id, CUstream handle = nullptr, const std::vector<Work>& nodes = {}) {
  const std::int64_t begin_ns = now_ns();
  const std::uint32_t correlation = ++last_correlation;
  for (Work work : nodes) {
    std::unique_lock lock(mutex);
    CUstream_st& stream = stream_of(handle);
    if (stream.capturing != nullptr) {
      work.graph = 1;
      stream.capturing->nodes.push_back(work);
      continue;
    }
    work.begin_ns = std::max(now_ns() + 3000, stream.free_ns);
    stream.free_ns = work.end_ns += work.begin_ns;
    work.stream = stream.number;
    work.correlation = correlation;
    lock.unlock();
    if (tool != nullptr) tool.load()->on_work(work);
  }
  if (tool != nullptr) tool.load()->on_call({id, correlation, begin_ns, now_ns()});
  return CUDA_SUCCESS;
}

template <typename Value>
CUresult answer(Value* out, auto value) {
  *out = value;
  return CUDA_SUCCESS;
}

}  // namespace

void stand_in::attach(const Tool* attached) { tool = attached; }

void stand_in::require_no_harm_to_graphs() {
  require(!is_capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
          "no query spoils a graph capture");
}

extern "C" {

CUresult cuInit(unsigned) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* const library = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  void* const entry = library == nullptr ? nullptr : dlsym(library, "InitializeInjection");
  if (entry != nullptr) require(reinterpret_cast<int (*)()>(entry)() == 1, "injection succeeds");
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return call(CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion);
}
CUresult cuProfilerStart() { return call(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart); }
CUresult cuProfilerStop() { return call(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop); }

CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  const char* const chosen = std::getenv("STAND_IN_GPU_NAME");
  std::snprintf(name, size, "%s", chosen == nullptr ? "NVIDIA Stand-in" : chosen);
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice) { return answer(bytes, size_t{1} << 30); }
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice) {
  for (int index = 0; index < 16; ++index) uuid->bytes[index] = static_cast<char>(index * 17);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice) {
  return answer(out, reinterpret_cast<CUcontext>(&mutex));
}
CUresult cuCtxSetCurrent(CUcontext current) { return answer(&context, current); }
CUresult cuCtxGetId(CUcontext, unsigned long long* id) {
  return context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : answer(id, 1);
}
CUresult cuCtxGetDevice(CUdevice* device) {
  return context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : answer(device, 0);
}

CUresult cuModuleLoadData(CUmodule* module, const void*) { return answer(module, nullptr); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return answer(function, reinterpret_cast<CUfunction>(strdup(name)));
}
CUresult cuMemAlloc(CUdeviceptr* memory, size_t) { return answer(memory, 1); }

// A kernel's one parameter is its duration.
CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, unsigned, CUstream stream, void** parameters, void**) {
  return call(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, stream,
              {{.name = reinterpret_cast<const char*>(function),
                .end_ns = *static_cast<std::int64_t*>(parameters[0])}});
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr, const void*, size_t, CUstream stream) {
  return call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, stream,
              {{.kind = Work::Kind::copy, .end_ns = 2000}});
}
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream stream) {
  return call(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async, stream,
              {{.kind = Work::Kind::memset, .end_ns = 1000}});
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return answer(stream, new CUstream_st{13}); }
CUresult cuStreamSynchronize(CUstream stream) {
  while (now_ns() < stream_of(stream).free_ns) usleep(100);
  return call(CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  is_capturing = true;
  return answer(&stream->capturing, new CUgraph_st);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  is_capturing = false;
  return answer(graph, std::exchange(stream->capturing, nullptr));
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return answer(status, stream_of(stream).capturing == nullptr ? CU_STREAM_CAPTURE_STATUS_NONE
                                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}
CUresult cuGraphInstantiate(CUgraphExec* out, CUgraph graph, unsigned long long) {
  require(capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL, "the thread's capture mode is the job's");
  return answer(out, reinterpret_cast<CUgraphExec>(graph));
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return call(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, stream,
              reinterpret_cast<CUgraph>(graph)->nodes);
}

CUresult cuEventCreate(CUevent* event, unsigned) { return answer(event, new CUevent_st); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  const std::lock_guard lock(mutex);
  require(stream_of(stream).capturing == nullptr, "no event of a tool goes into the job's graph");
  return answer(&event->passed_ns, std::max(now_ns(), stream_of(stream).free_ns));
}

#undef cuEventElapsedTime  // drivers before 12.8 have only this first version
CUresult cuEventElapsedTime(float* ms, CUevent begin, CUevent end) {
  stand_in::require_no_harm_to_graphs();
  if (now_ns() < std::max(begin->passed_ns, end->passed_ns)) return CUDA_ERROR_NOT_READY;
  return answer(ms, static_cast<float>(end->passed_ns - begin->passed_ns) / 1e6F);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,readability-named-parameter)
