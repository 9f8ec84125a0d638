crowfly_test(sidecar
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/cache_test.cpp ${CMAKE_CURRENT_LIST_DIR}/node_cache_test.cpp
  LIBRARIES crowfly_sidecar_peers)
