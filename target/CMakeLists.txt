crowfly_library(crowfly_target
  PRIVATE crowfly_fabric fmt::fmt)
target_compile_definitions(crowfly_target PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

add_executable(crowfly-target main.cpp)
target_link_libraries(crowfly-target PRIVATE crowfly_target crowfly_fabric CLI11::CLI11 fmt::fmt)
target_compile_definitions(crowfly-target PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
