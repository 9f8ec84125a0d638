crowfly_library(crowfly_fabric_conformance
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/conformance.cpp
  PUBLIC crowfly_fabric crowfly_target Catch2::Catch2)

crowfly_test(fabric
  SOURCES ${CMAKE_CURRENT_LIST_DIR}/queue_test.cpp
  LIBRARIES crowfly_fabric_conformance)
