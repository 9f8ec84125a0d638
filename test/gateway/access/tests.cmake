crowfly_test(access
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/policy_check_test.cpp ${CMAKE_CURRENT_LIST_DIR}/policy_test.cpp
  LIBRARIES crowfly_access)

add_executable(crowfly-route-table ${CMAKE_CURRENT_LIST_DIR}/route_table.cpp)
target_link_libraries(crowfly-route-table PRIVATE crowfly_routing nlohmann_json::nlohmann_json)
