crowfly_test(protocol
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/admin_test.cpp ${CMAKE_CURRENT_LIST_DIR}/batch_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/json_test.cpp ${CMAKE_CURRENT_LIST_DIR}/sigv4_test.cpp
  LIBRARIES crowfly_protocol nlohmann_json::nlohmann_json)
