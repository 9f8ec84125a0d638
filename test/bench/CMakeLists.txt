# scripts/bench builds it by name, with or without the tests.
add_executable(engine-bench engine_cost.cpp)
target_link_libraries(engine-bench PRIVATE crowfly_engine fmt::fmt)
if(CROWFLY_TESTS)
  set_target_properties(engine-bench PROPERTIES EXCLUDE_FROM_ALL FALSE)
endif()
