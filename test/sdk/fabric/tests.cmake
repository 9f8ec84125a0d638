add_library(crowfly_fabric_conformance STATIC ${CMAKE_CURRENT_LIST_DIR}/conformance.cpp)
target_link_libraries(crowfly_fabric_conformance PUBLIC crowfly_fabric crowfly_target Catch2::Catch2)

crowfly_test(fabric
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/address_test.cpp ${CMAKE_CURRENT_LIST_DIR}/handshake_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/queue_test.cpp ${CMAKE_CURRENT_LIST_DIR}/tcp_link_test.cpp
  LIBRARIES crowfly_fabric_conformance)

# Not for ctest: test/guest/fabric runs it, in the guest.
add_executable(fabric-guest-test
  ${CMAKE_CURRENT_LIST_DIR}/kernel_target_test.cpp ${CMAKE_CURRENT_LIST_DIR}/real_disk_test.cpp)
target_link_libraries(fabric-guest-test PRIVATE crowfly_test_main crowfly_fabric_conformance)

# For test/e2e/test_fencing.py, and the guest.
add_executable(crowfly-heedless-writer ${CMAKE_CURRENT_LIST_DIR}/heedless_writer.cpp)
target_link_libraries(crowfly-heedless-writer PRIVATE crowfly_fabric)
