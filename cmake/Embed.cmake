# Sets `out` to a C++ expression that holds the text of `file`, and reconfigures when the file changes.
function(embed_text file out)
  file(READ "${file}" text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  set(${out} "R\"embedded(${text})embedded\"" PARENT_SCOPE)
endfunction()

# Leaves an unchanged file alone, so that nothing is rebuilt for it.
function(write_generated file text)
  file(WRITE "${file}.new" "${text}")
  file(COPY_FILE "${file}.new" "${file}" ONLY_IF_DIFFERENT)
endfunction()
