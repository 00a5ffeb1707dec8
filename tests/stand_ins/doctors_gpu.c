/* A stand-in for what `trainprof doctor` calls in both libcuda and libcupti, compiled against
 * NVIDIA's headers. Variables named after the functions choose their answers. */
#include <cuda.h>
#include <cupti.h>
#include <stdlib.h>

static int chosen(const char* function, int otherwise) {
  const char* text = getenv(function);
  return text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name) */
CUresult cuInit(unsigned flags) {
  return flags != 0 ? CUDA_ERROR_INVALID_VALUE : (CUresult)chosen(__func__, CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int* version) {
  *version = chosen(__func__, 13010);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 3;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = result == CUDA_ERROR_SYSTEM_NOT_READY ? "CUDA_ERROR_SYSTEM_NOT_READY" : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = (uint32_t)chosen(__func__, CUPTI_API_VERSION);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* own) {
  (void)own;
  return handle && callback ? (CUptiResult)chosen(__func__, CUPTI_SUCCESS)
                            : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}
/* NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name) */
