add_executable(list_collectives workloads/list_collectives.cpp)
target_link_libraries(list_collectives PRIVATE trainprof_recording)

find_package(NvidiaHeaders)
if(TARGET Nvidia::Payloads)
  add_library(stand_in_nccl_init MODULE stand_ins/nccl_init.cpp)
  target_link_libraries(stand_in_nccl_init PRIVATE Nvidia::Payloads ${CMAKE_DL_LIBS})
  trainprof_include_root(stand_in_nccl_init PRIVATE probe)
endif()
