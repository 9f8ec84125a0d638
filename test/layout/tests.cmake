crowfly_test(layout
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/checksum_test.cpp ${CMAKE_CURRENT_LIST_DIR}/format_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/plan_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/parity_test.cpp ${CMAKE_CURRENT_LIST_DIR}/placement_test.cpp
  LIBRARIES crowfly_protocol Boost::headers)
