crowfly_test(engine
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/engine_test.cpp ${CMAKE_CURRENT_LIST_DIR}/recovery_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/tails_test.cpp ${CMAKE_CURRENT_LIST_DIR}/encryption_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/fair_queue_test.cpp ${CMAKE_CURRENT_LIST_DIR}/read_path_test.cpp
  LIBRARIES crowfly_engine)
crowfly_test(engine-allocations SOURCES ${CMAKE_CURRENT_LIST_DIR}/allocations_test.cpp
  LIBRARIES crowfly_engine crowfly_target)
