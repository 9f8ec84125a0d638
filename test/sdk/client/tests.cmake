crowfly_test(client
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/config_test.cpp ${CMAKE_CURRENT_LIST_DIR}/fallbacks_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/service_test.cpp ${CMAKE_CURRENT_LIST_DIR}/leased_layouts_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/version_requests_test.cpp ${CMAKE_CURRENT_LIST_DIR}/failover_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/credential_source_test.cpp
  LIBRARIES crowfly_client)

# A program that links it finds it in place of the real driver. Nothing else looks in its folder.
add_library(crowfly_mock_cuda SHARED ${PROJECT_SOURCE_DIR}/test/python/mock_cuda.cpp
                                     ${CMAKE_CURRENT_LIST_DIR}/mock_cuda_types.h)
target_include_directories(crowfly_mock_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(crowfly_mock_cuda PRIVATE CROWFLY_WITHOUT_CUDA_H)
set_target_properties(crowfly_mock_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock-cuda)

crowfly_test(client-gateway
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/gateway_process.cpp ${CMAKE_CURRENT_LIST_DIR}/objects_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/reading_test.cpp ${CMAKE_CURRENT_LIST_DIR}/writing_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/batch_leases_test.cpp ${CMAKE_CURRENT_LIST_DIR}/batch_reads_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/batches_test.cpp ${CMAKE_CURRENT_LIST_DIR}/rename_append_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/versions_test.cpp ${CMAKE_CURRENT_LIST_DIR}/stops_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/put_many_test.cpp ${CMAKE_CURRENT_LIST_DIR}/read_ahead_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/gpu_test.cpp
  LIBRARIES crowfly_client crowfly_mock_cuda)
target_compile_definitions(client-gateway-test PRIVATE CROWFLY_GATEWAY="$<TARGET_FILE:crowfly-gateway>"
                                                       CROWFLY_TARGET="$<TARGET_FILE:crowfly-target>")
add_dependencies(client-gateway-test crowfly-gateway crowfly-target)

# For test/e2e/test_model.py.
add_executable(crowfly-sdk-driver ${CMAKE_CURRENT_LIST_DIR}/sdk_driver.cpp)
target_link_libraries(crowfly-sdk-driver PRIVATE Crowfly::crowfly nlohmann_json::nlohmann_json)

# For test/e2e/test_forks.py, and the guest.
add_executable(crowfly-fork-driver ${CMAKE_CURRENT_LIST_DIR}/fork_driver.cpp)
target_link_libraries(crowfly-fork-driver PRIVATE Crowfly::crowfly Threads::Threads)

# For test/guest/attach.
add_executable(crowfly-worker-driver ${CMAKE_CURRENT_LIST_DIR}/worker_driver.cpp)
target_link_libraries(crowfly-worker-driver PRIVATE Crowfly::crowfly)
