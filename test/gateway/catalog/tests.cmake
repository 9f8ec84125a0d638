crowfly_test(catalog
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/lifecycle_test.cpp ${CMAKE_CURRENT_LIST_DIR}/listing_cost_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/large_deletions_test.cpp ${CMAKE_CURRENT_LIST_DIR}/runner_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/quorum_test.cpp
  LIBRARIES crowfly_store SQLite::SQLite3)

add_executable(crowfly-catalog-bursts ${CMAKE_CURRENT_LIST_DIR}/bursts.cpp)
target_link_libraries(crowfly-catalog-bursts PRIVATE crowfly_catalog fmt::fmt spdlog::spdlog)
