# Finds NVIDIA's NVTX 3 headers, in a CUDA toolkit or under NVTX3_ROOT, and defines NVTX3::NVTX3.
if(NVTX3_INCLUDE_DIR AND NOT EXISTS ${NVTX3_INCLUDE_DIR}/nvtx3/nvToolsExt.h)
  unset(NVTX3_INCLUDE_DIR CACHE)  # the toolkit or the cache of tools has moved
endif()
find_path(NVTX3_INCLUDE_DIR nvtx3/nvToolsExt.h
          PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include nvidia/nvtx/include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NVTX3 REQUIRED_VARS NVTX3_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Run scripts/demo, or set NVTX3_ROOT to the folder that holds include/nvtx3.")

if(NVTX3_FOUND AND NOT TARGET NVTX3::NVTX3)
  add_library(NVTX3::NVTX3 INTERFACE IMPORTED)
  target_include_directories(NVTX3::NVTX3 INTERFACE ${NVTX3_INCLUDE_DIR})
  target_link_libraries(NVTX3::NVTX3 INTERFACE ${CMAKE_DL_LIBS})
endif()
