# Each dependency comes from a package client when there is one, else from its upstream release.
include(FetchContent)
find_program(NPM npm)

# Sets <name>_DIR to the unpacked sources. `folder` is where the npm package keeps the upstream tree.
function(fetch_npm_sources name version sha256 folder upstream)
  set(archive "${CMAKE_BINARY_DIR}/_deps/${name}-${version}.tgz")
  if(NPM AND NOT EXISTS "${archive}")
    file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/_deps")
    execute_process(COMMAND "${NPM}" pack --silent --ignore-scripts "${name}@${version}"
                    WORKING_DIRECTORY "${CMAKE_BINARY_DIR}/_deps" OUTPUT_QUIET)
  endif()
  if(EXISTS "${archive}")
    FetchContent_Declare(${name} URL "${archive}" URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  else()
    FetchContent_Declare(${name} URL "${upstream}" SOURCE_SUBDIR none)
    set(folder .)
  endif()
  FetchContent_MakeAvailable(${name})
  set(${name}_DIR "${${name}_SOURCE_DIR}/${folder}" PARENT_SCOPE)
endfunction()

fetch_npm_sources(tree-sitter 0.25.1 07aeba8dd71630e7e72b2d4ca3bd2680c3471824100cc5ebff44e78a6ed0b6d3
  vendor/tree-sitter https://github.com/tree-sitter/tree-sitter/archive/refs/tags/v0.25.10.tar.gz)
# The commit after 0.25.0 changes the shape of expression statements.
fetch_npm_sources(tree-sitter-python 0.25.0 63b76b3fa8181fd79eaad4abcdb21e2babcb504dbfc7710a89934fa456d26096
  . https://github.com/tree-sitter/tree-sitter-python/archive/refs/tags/v0.25.0.tar.gz)

add_library(tree_sitter_python OBJECT
  "${tree-sitter-python_DIR}/src/parser.c" "${tree-sitter-python_DIR}/src/scanner.c")
target_include_directories(tree_sitter_python PRIVATE "${tree-sitter-python_DIR}/src")
add_library(tree_sitter STATIC "${tree-sitter_DIR}/lib/src/lib.c" $<TARGET_OBJECTS:tree_sitter_python>)
target_include_directories(tree_sitter SYSTEM PUBLIC "${tree-sitter_DIR}/lib/include"
                                              PRIVATE "${tree-sitter_DIR}/lib/src")

FetchContent_Declare(CLI11 SYSTEM
  URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz FIND_PACKAGE_ARGS 2.1.2)
FetchContent_Declare(nlohmann_json SYSTEM
  URL https://github.com/nlohmann/json/releases/download/v3.11.2/json.tar.xz FIND_PACKAGE_ARGS 3.11.2)
FetchContent_MakeAvailable(CLI11 nlohmann_json)

# Used from its headers, since Debian's build of it is a shared library.
find_path(TOML_HEADERS toml++/toml.h)
if(NOT TOML_HEADERS)
  FetchContent_Declare(tomlplusplus URL https://github.com/marzer/tomlplusplus/archive/refs/tags/v3.3.0.tar.gz SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(tomlplusplus)
  set(TOML_HEADERS "${tomlplusplus_SOURCE_DIR}/include")
endif()
add_library(toml_headers INTERFACE)
target_include_directories(toml_headers SYSTEM INTERFACE "${TOML_HEADERS}")

find_library(UTF8PROC_ARCHIVE libutf8proc.a)
find_path(UTF8PROC_HEADERS utf8proc.h)
if(UTF8PROC_ARCHIVE AND UTF8PROC_HEADERS)
  add_library(utf8proc STATIC IMPORTED)
  set_target_properties(utf8proc PROPERTIES
    IMPORTED_LOCATION "${UTF8PROC_ARCHIVE}" INTERFACE_INCLUDE_DIRECTORIES "${UTF8PROC_HEADERS}")
else()
  set(UTF8PROC_INSTALL OFF)
  FetchContent_Declare(utf8proc SYSTEM
    URL https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz)
  FetchContent_MakeAvailable(utf8proc)
endif()

if(TORCHLEAK_TESTS)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest SYSTEM
    URL https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz
    FIND_PACKAGE_ARGS 1.12.1 NAMES GTest)
  FetchContent_MakeAvailable(googletest)
endif()

find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)
