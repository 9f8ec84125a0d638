cmake_minimum_required(VERSION 3.25)
project(Crowfly VERSION 0.5.0 LANGUAGES CXX)

option(CROWFLY_TESTS "Build the tests" OFF)
option(CROWFLY_FUZZ "Build the fuzzers, with Clang, and nothing that they do not need" OFF)
option(CROWFLY_WERROR "Treat warnings as errors" OFF)
option(CROWFLY_PYTHON "Build the Python package's native module" OFF)
option(CROWFLY_SDK_ONLY "Build no program, and need none of the gateway's libraries" OFF)
option(CROWFLY_PORTABLE "Link OpenSSL statically, for a wheel that runs on other machines" OFF)
set(CROWFLY_SANITIZE "" CACHE STRING "Value for -fsanitize=")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

if(CROWFLY_FUZZ)
  add_subdirectory(layout)
  add_subdirectory(sdk/sigv4)
  add_subdirectory(test/fuzz)
  return()
endif()

add_subdirectory(layout)
add_subdirectory(sdk)
if(CROWFLY_SDK_ONLY)
  return()
endif()

add_subdirectory(gateway)
add_subdirectory(test/bench EXCLUDE_FROM_ALL)
include(cmake/Install.cmake)

if(CROWFLY_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(test/fuzz EXCLUDE_FROM_ALL)  # For clang-tidy, which needs compile commands.
endif()
