crowfly_test(target
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/connection_test.cpp ${CMAKE_CURRENT_LIST_DIR}/target_test.cpp
  LIBRARIES crowfly_target crowfly_fabric)

add_test(NAME target-program COMMAND ${CMAKE_CURRENT_LIST_DIR}/program_test $<TARGET_FILE:crowfly-target>)
set_tests_properties(target-program PROPERTIES TIMEOUT 120)
