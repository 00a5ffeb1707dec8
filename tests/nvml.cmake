add_executable(gpu_owner workloads/gpu_owner.c)
target_link_libraries(gpu_owner PRIVATE trainprof_api)

find_package(NvidiaHeaders)
if(TARGET Nvidia::Nvml)
  foreach(name nvml old_nvml)
    add_library(stand_in_${name} SHARED stand_ins/nvml.cpp)
    target_link_libraries(stand_in_${name} PRIVATE Nvidia::Nvml)
    trainprof_include_root(stand_in_${name} PRIVATE nvml)
    set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_ins/${name})
  endforeach()
  target_compile_definitions(stand_in_old_nvml PRIVATE OLD_DRIVER)
endif()
