# scripts/bench builds them by name, with or without the tests.
add_executable(engine-bench engine_cost.cpp)
target_link_libraries(engine-bench PRIVATE crowfly_engine fmt::fmt)
add_executable(growth-fill fill.cpp)
target_link_libraries(growth-fill PRIVATE crowfly_client fmt::fmt)
if(CROWFLY_TESTS)
  set_target_properties(engine-bench growth-fill PROPERTIES EXCLUDE_FROM_ALL FALSE)
endif()
