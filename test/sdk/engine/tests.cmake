crowfly_test(engine SOURCES ${CMAKE_CURRENT_LIST_DIR}/engine_test.cpp LIBRARIES crowfly_engine)
