find_package(Catch2 REQUIRED)

# Tests spend their time in the libraries; optimising the tests themselves only slows the build.
add_compile_options(-O0)

add_library(crowfly_test_main STATIC support/main.cpp)
target_include_directories(crowfly_test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(crowfly_test_main PUBLIC Catch2::Catch2)

function(crowfly_shard name program filter)
  add_test(NAME ${name} COMMAND ${program} --filenames-as-tags ${filter})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

# One test program, build/bin/<name>-test: crowfly_test(name SOURCES ... LIBRARIES ...). ctest runs each *_test.cpp in a
# process of its own. The first file's process takes all that the others do not, so that no case can be left out.
function(crowfly_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  crowfly_units(units ${name}-test ${arg_SOURCES})
  add_executable(${name}-test ${units})
  target_link_libraries(${name}-test PRIVATE crowfly_test_main ${arg_LIBRARIES})

  list(FILTER arg_SOURCES INCLUDE REGEX "_test\\.cpp$")
  list(TRANSFORM arg_SOURCES REPLACE "^(.*/)?([^/]+)_test\\.cpp$" "\\2" OUTPUT_VARIABLE topics)
  list(POP_FRONT topics first)
  set(rest "")
  foreach(topic IN LISTS topics)
    crowfly_shard(${name}.${topic} ${name}-test "[#${topic}_test]")
    string(APPEND rest "~[#${topic}_test]")
  endforeach()
  crowfly_shard(${name}.${first} ${name}-test "${rest}")
endfunction()

file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */tests.cmake)
foreach(suite IN LISTS suites)
  include(${suite})
endforeach()
