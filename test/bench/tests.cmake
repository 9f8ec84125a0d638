add_executable(checksum-bench ${CMAKE_CURRENT_LIST_DIR}/checksums.cpp)
target_link_libraries(checksum-bench PRIVATE crowfly_layout fmt::fmt)
