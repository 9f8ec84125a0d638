crowfly_test(catalog
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/lifecycle_test.cpp ${CMAKE_CURRENT_LIST_DIR}/listing_cost_test.cpp
  LIBRARIES crowfly_store SQLite::SQLite3)
