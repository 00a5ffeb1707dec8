// Finds CUPTI where the plug-in would, and on a GPU asks it to trace kernels.
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "cupti/abi.hpp"
#include "doctor/checks.hpp"
#include "session/job_commands.hpp"
#include "wire/hello.hpp"

namespace trainprof::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* install_advice =
    "PyTorch's CUDA builds bring their own. For other jobs, set TRAINPROF_CUPTI to a "
    "libcupti.so.12 or libcupti.so.13 that matches their CUDA.";

std::vector<std::string> candidates(const std::string& loaded, int newest_major) {
  if (!loaded.empty()) return {loaded};
  if (const char* chosen = std::getenv("TRAINPROF_CUPTI"); chosen != nullptr && *chosen != '\0')
    return {chosen};
  std::vector<std::string> paths;
  for (int major = newest_major; major >= 12; --major) {
    const std::string name = paths.emplace_back(fmt::format("libcupti.so.{}", major));
    for (const char* toolkit : std::array<const char*, 3>{
             std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
      if (toolkit == nullptr) continue;
      for (const char* folder : {"lib64", "extras/CUPTI/lib64"})
        paths.push_back(fs::path(toolkit) / folder / name);
    }
  }
  return paths;
}

// The CUDA release of an API version that the plug-in knows.
std::optional<int> cuda_major(std::uint32_t version) {
  if (!cupti::is_known_version(version)) return std::nullopt;
  return version < 130000 ? 12 : 13;
}

template <typename... Arguments>
void call_cupti(void* cupti, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(cupti, name));
  if (function == nullptr) throw base::Error("it lacks {}", name);
  const int result = function(arguments...);
  if (result == 0) return;
  const char* text = "an error";
  if (void* describe = ::dlsym(cupti, "cuptiGetResultString"))
    reinterpret_cast<int (*)(int, const char**)>(describe)(result, &text);
  throw base::Error("{} gives {} ({})", name, text, result);
}

void ignore_callback(void*, int, std::uint32_t, const void*) {}

void try_tracing(void* cupti) {
  const fs::path plug_in = session::library_folder() / wire::cuda_tool_file;
  if (::dlopen(plug_in.c_str(), RTLD_NOW) == nullptr) throw base::Error("{}", ::dlerror());
  void* subscriber = nullptr;
  call_cupti(cupti, "cuptiSubscribe", &subscriber, ignore_callback, static_cast<void*>(nullptr));
  call_cupti(cupti, "cuptiActivityEnable", trainprof::cupti::Kind::concurrent_kernel);
}

Check examine(void* cupti, bool has_gpu, bool is_pytorchs) {
  Dl_info origin{};
  ::dladdr(::dlsym(cupti, "cuptiGetVersion"), &origin);
  std::uint32_t version = 0;
  call_cupti(cupti, "cuptiGetVersion", &version);
  Check check{.facts = {{"path", origin.dli_fname}, {"version", std::to_string(version)}}};
  const std::string where = fmt::format("{}{}", is_pytorchs ? "PyTorch's, " : "", origin.dli_fname);
  const std::optional<int> major = cuda_major(version);
  if (!major) {
    return {has_gpu ? Status::failed : Status::warning,
            fmt::format("API version {} is not one that trainprof knows ({})", version, where),
            "Use CUDA 12 or 13, or record with --backend torch or nsys.", check.facts};
  }
  check.summary = fmt::format("for CUDA {} ({})", *major, where);
  try {
    if (has_gpu) try_tracing(cupti);
    check.summary += has_gpu ? "\nagreed to trace kernels" : "\nnot tried, for want of a GPU";
  } catch (const base::Error& error) {
    check.status = Status::failed;
    check.summary += fmt::format("\nkernels cannot be recorded: {}", error.what());
    check.advice =
        "CUPTI must not be for a newer CUDA than the driver. It does not trace under "
        "confidential computing, nor on a virtual GPU without profiling enabled.";
  }
  return check;
}

}  // namespace

Check check_cupti(const Check& driver, const std::string& loaded) {
  const bool has_gpu = driver.facts.contains("gpus");
  const bool is_before_13 = has_gpu && std::stoi(driver.facts.at("version")) < 13;
  ::unsetenv("CUDA_INJECTION64_PATH");
  const std::vector<std::string> paths = candidates(loaded, is_before_13 ? 12 : 13);
  for (const std::string& path : paths) {
    if (void* cupti = ::dlopen(path.c_str(), RTLD_LAZY))
      return examine(cupti, has_gpu, !loaded.empty());
  }
  if (paths.size() == 1) return {Status::warning, ::dlerror(), install_advice};
  if (!has_gpu) return {Status::absent, "not found; only kernels on a GPU need it"};
  return {Status::warning, "not found, so kernels are not recorded", install_advice};
}

}  // namespace trainprof::doctor
