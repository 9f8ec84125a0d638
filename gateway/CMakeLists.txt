add_subdirectory(target)
add_subdirectory(catalog)
add_subdirectory(space)
add_subdirectory(store)
