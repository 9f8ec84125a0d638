crowfly_test(store
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/leases_test.cpp ${CMAKE_CURRENT_LIST_DIR}/store_test.cpp
  LIBRARIES crowfly_store SQLite::SQLite3)
