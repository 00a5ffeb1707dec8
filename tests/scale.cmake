add_executable(synthetic_run ${PROJECT_SOURCE_DIR}/bench/synthetic_run.cpp
                             ${PROJECT_SOURCE_DIR}/bench/synthetic_samples.cpp)
target_link_libraries(synthetic_run PRIVATE trainprof_recording)
target_compile_options(synthetic_run PRIVATE -O2)
