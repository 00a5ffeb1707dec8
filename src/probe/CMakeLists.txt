file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(trainprof_probe MODULE ${sources})
trainprof_include_root(trainprof_probe PRIVATE probe)
target_link_libraries(trainprof_probe PRIVATE trainprof_wire trainprof_api NVTX3::NVTX3 Threads::Threads)
target_compile_options(trainprof_probe PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-plt
                                               -U_GLIBCXX_ASSERTIONS)

# libc alone, three exported symbols, and never unloaded: handlers for fork and exit point into it.
target_link_options(trainprof_probe PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                            LINKER:--as-needed LINKER:-z,defs LINKER:-z,nodelete)
set_target_properties(trainprof_probe PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${TRAINPROF_LIB_DIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  CXX_VISIBILITY_PRESET hidden
  INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
