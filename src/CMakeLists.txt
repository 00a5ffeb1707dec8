# Of `model`, the code that is loaded into jobs sees the table of phases alone.
add_library(trainprof_phases INTERFACE)
set(phases_root ${CMAKE_BINARY_DIR}/include-roots/phases)
file(MAKE_DIRECTORY ${phases_root}/model)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/core/model/phases.hpp ${phases_root}/model/phases.hpp
     SYMBOLIC)
target_include_directories(trainprof_phases INTERFACE ${phases_root})

add_library(trainprof_wire INTERFACE)
trainprof_include_root(trainprof_wire INTERFACE wire)
target_link_libraries(trainprof_wire INTERFACE trainprof_phases)

trainprof_guest(probe trainprof_api NVTX3::NVTX3)
trainprof_guest(cupti)
trainprof_guest(entry)
add_subdirectory(rank/python)

trainprof_module(base)
target_link_libraries(trainprof_base PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(trainprof_base PUBLIC TRAINPROF_VERSION="${PROJECT_VERSION}")

trainprof_module(model USES base)
include(Embed)
trainprof_embed(trainprof_model ${CMAKE_CURRENT_SOURCE_DIR}/core/model/peaks.csv)
trainprof_module(recording USES model LIBRARIES Zstd::Zstd nlohmann_json::nlohmann_json)
trainprof_module(nvml USES model LIBRARIES ${CMAKE_DL_LIBS})
trainprof_module(sampler USES model)
trainprof_module(agent USES nvml recording sampler wire LIBRARIES Boost::headers)
trainprof_module(analysis USES model)
trainprof_module(report USES analysis LIBRARIES nlohmann_json::nlohmann_json)
add_subdirectory(read/page)
trainprof_module(net USES model LIBRARIES Boost::headers OpenSSL::SSL)
trainprof_module(control USES recording LIBRARIES nlohmann_json::nlohmann_json)
trainprof_module(config USES model LIBRARIES nlohmann_json::nlohmann_json
                 $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

# Boost.Process is header-only before 1.86, where it can do without Boost.Filesystem, and without
# the pidfds that older kernels lack. From 1.86 on, its settings must match the compiled library's.
trainprof_module(launch USES base LIBRARIES Boost::headers $<TARGET_NAME_IF_EXISTS:Boost::process>)
trainprof_include_root(trainprof_launch PRIVATE entry)
target_link_libraries(trainprof_launch PRIVATE ${CMAKE_DL_LIBS})
if(NOT TARGET Boost::process)
  target_compile_definitions(trainprof_launch PRIVATE BOOST_PROCESS_USE_STD_FS
                                                      BOOST_PROCESS_V2_DISABLE_PIDFD_OPEN)
endif()

trainprof_module(nsys USES config launch wire LIBRARIES Lz4::Lz4 SQLite3::SQLite3)
trainprof_module(launchers USES control launch LIBRARIES nlohmann_json::nlohmann_json)
trainprof_module(cluster USES agent config launchers net LIBRARIES nlohmann_json::nlohmann_json)
trainprof_module(session USES cluster nsys report LIBRARIES nlohmann_json::nlohmann_json)
trainprof_include_root(trainprof_session PRIVATE entry)
trainprof_module(importers USES recording nsys
                 LIBRARIES simdjson::simdjson Isal::Isal SQLite3::SQLite3 Zstd::Zstd)
trainprof_module(telemetry USES recording report LIBRARIES nlohmann_json::nlohmann_json)
trainprof_module(exporters USES analysis LIBRARIES Boost::headers ZLIB::ZLIB SQLite3::SQLite3)
trainprof_module(doctor USES session report LIBRARIES ${CMAKE_DL_LIBS})
trainprof_include_root(trainprof_doctor PRIVATE cupti)  # for its declarations of CUPTI
trainprof_module(commands USES doctor exporters importers page session telemetry
                 LIBRARIES CLI11::CLI11)

add_executable(trainprof cli/main.cpp)
target_link_libraries(trainprof PRIVATE trainprof_commands)
add_dependencies(trainprof trainprof_entry)
set_target_properties(trainprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

add_executable(trainprof_demo_job ${PROJECT_SOURCE_DIR}/examples/demo_job.cpp)
target_link_libraries(trainprof_demo_job PRIVATE trainprof_api)
target_compile_options(trainprof_demo_job PRIVATE -O2)  # or its arithmetic would drown its fault
set_target_properties(trainprof_demo_job PROPERTIES OUTPUT_NAME demo-job
                                                    RUNTIME_OUTPUT_DIRECTORY ${TRAINPROF_LIB_DIR})

include(Launchers)
