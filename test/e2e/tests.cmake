add_library(failing-sync MODULE ${CMAKE_CURRENT_LIST_DIR}/failing_sync.cpp)
set_target_properties(failing-sync PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_options(failing-sync PRIVATE -fno-sanitize=all)
target_link_options(failing-sync PRIVATE -fno-sanitize=all)
