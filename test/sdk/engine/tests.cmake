crowfly_test(engine
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/engine_test.cpp ${CMAKE_CURRENT_LIST_DIR}/recovery_test.cpp
          ${CMAKE_CURRENT_LIST_DIR}/tails_test.cpp
  LIBRARIES crowfly_engine)
