find_package(Catch2 REQUIRED)

# Tests spend their time in the libraries; optimising the tests themselves only slows the build.
add_compile_options(-O0)

add_library(crowfly_test_main STATIC support/main.cpp)
target_include_directories(crowfly_test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(crowfly_test_main PUBLIC Catch2::Catch2)

# One test program, build/bin/<name>-test: crowfly_test(name SOURCES ... LIBRARIES ...).
function(crowfly_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  crowfly_units(units ${name}-test ${arg_SOURCES})
  add_executable(${name}-test ${units})
  target_link_libraries(${name}-test PRIVATE crowfly_test_main ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name}-test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */tests.cmake)
foreach(suite IN LISTS suites)
  include(${suite})
endforeach()
