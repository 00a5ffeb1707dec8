add_executable(paced_rank workloads/paced_rank.cpp)
target_link_libraries(paced_rank PRIVATE trainprof_api)
