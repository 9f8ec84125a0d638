crowfly_test(fencer
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/fencer_test.cpp
  LIBRARIES crowfly_space crowfly_target spdlog::spdlog)
