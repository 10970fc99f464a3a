# libFuzzer targets: one program for each file of fuzz/. Needs Clang.
file(GLOB targets CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/fuzz/*.cpp")
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  if(TORCHLEAK_FUZZ)
    add_executable(fuzz-${name} "${source}")
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    # Still compiled and linted with the tests, so that they do not rot.
    add_library(fuzz-${name} OBJECT "${source}")
  endif()
  target_link_libraries(fuzz-${name} PRIVATE torchleak_lsp torchleak_rules)
endforeach()
