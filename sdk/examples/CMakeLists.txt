# This file also builds on its own, against an installed Crowfly:
#   cmake -S sdk/examples -B example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build example
cmake_minimum_required(VERSION 3.16)
project(CrowflyExamples LANGUAGES CXX)

if(NOT TARGET Crowfly::crowfly)
  find_package(Crowfly 0.1 REQUIRED)
endif()

add_executable(crowfly-example example.cpp)
target_link_libraries(crowfly-example PRIVATE Crowfly::crowfly)
