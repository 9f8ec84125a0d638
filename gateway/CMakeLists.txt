foreach(folder IN ITEMS catalog cluster space blobs repair store auth access recovery monitoring api)
  add_subdirectory(${folder})
endforeach()

# This folder puts the others together, but error.h lies beneath them all.
add_library(crowfly_gateway_error INTERFACE error.h)
target_link_libraries(crowfly_gateway_error INTERFACE crowfly_protocol)

crowfly_library(crowfly_gateway
  PUBLIC crowfly_daemon crowfly_routing crowfly_target
  PRIVATE spdlog::spdlog)
target_compile_definitions(crowfly_gateway PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

add_executable(crowfly-gateway main.cpp)
target_link_libraries(crowfly-gateway PRIVATE crowfly_gateway spdlog::spdlog)
target_compile_definitions(crowfly-gateway PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
