crowfly_test(sigv4 SOURCES ${CMAKE_CURRENT_LIST_DIR}/sigv4_test.cpp LIBRARIES crowfly_sigv4)
