find_package(NvidiaHeaders)
if(NOT TARGET Nvidia::Headers)
  return()
endif()

function(cuda_stand_in name file version source)
  add_library(stand_in_${name} SHARED stand_ins/${source})
  target_link_libraries(stand_in_${name} PRIVATE Nvidia::Headers Threads::Threads ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${file} SOVERSION ${version} SKIP_BUILD_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_ins/${name})
endfunction()

cuda_stand_in(cuda cuda 1 cuda.cpp ${CMAKE_DL_LIBS})
cuda_stand_in(cupti cupti 13 cupti.cpp stand_in_cuda)
cuda_stand_in(old_cupti cupti 12 cupti.cpp stand_in_cuda)
target_compile_definitions(stand_in_old_cupti PRIVATE OLD_CUPTI)

add_library(cupti_layout OBJECT stand_ins/cupti_layout.cpp)
target_link_libraries(cupti_layout PRIVATE Nvidia::Headers)
trainprof_include_root(cupti_layout PRIVATE cupti)
trainprof_include_root(cupti_layout PRIVATE probe)

# It has no path to the stand-in, and so finds the real driver where there is one.
add_executable(cuda_rank workloads/cuda_rank.cpp)
target_link_libraries(cuda_rank PRIVATE stand_in_cuda trainprof_api Nvidia::Headers NVTX3::NVTX3 Threads::Threads)
set_target_properties(cuda_rank PROPERTIES SKIP_BUILD_RPATH ON)
