add_executable(chaos_rank workloads/chaos_rank.cpp)
target_link_libraries(chaos_rank PRIVATE trainprof_api NVTX3::NVTX3 Threads::Threads)
