add_subdirectory(fabric)
add_subdirectory(sigv4)
add_subdirectory(engine)
