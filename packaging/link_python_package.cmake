# Links the Python package into the folder that Debian's Python searches under /usr, and that
# PYTHONPATH can name under any other prefix. A Python that searches this prefix gets a link too.
set(folders ${ROOT}/lib/python3/dist-packages)
find_program(python python3 HINTS ${ROOT}/bin NO_CACHE)
if(python)
  execute_process(OUTPUT_VARIABLE searched COMMAND ${python} -c
                  "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep=';', end='')")
  foreach(folder IN LISTS searched)
    cmake_path(IS_PREFIX ROOT ${folder} is_inside)
    if(is_inside)
      list(APPEND folders ${folder})
      break()
    endif()
  endforeach()
endif()

foreach(folder IN LISTS folders)
  file(MAKE_DIRECTORY ${folder})
  file(RELATIVE_PATH package ${folder} ${ROOT}/lib/trainprof/python/trainprof)
  file(CREATE_LINK ${package} ${folder}/trainprof SYMBOLIC)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${folder}/trainprof)
endforeach()
