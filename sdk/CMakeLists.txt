add_subdirectory(fabric)
add_subdirectory(sigv4)
