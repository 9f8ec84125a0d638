crowfly_test(dates SOURCES ${CMAKE_CURRENT_LIST_DIR}/dates_test.cpp LIBRARIES crowfly_platform)
crowfly_test(quantities SOURCES ${CMAKE_CURRENT_LIST_DIR}/quantities_test.cpp LIBRARIES crowfly_platform)
