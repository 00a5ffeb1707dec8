# Lets the sources of `target` include "NAME.inc", a string literal with the text of the file NAME.
function(trainprof_embed target file)
  cmake_path(GET file FILENAME name)
  set(folder ${CMAKE_BINARY_DIR}/embedded/${target})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${folder}/${name}.inc CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
