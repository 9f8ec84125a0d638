foreach(folder IN ITEMS catalog cluster space blobs repair store auth access recovery monitoring api)
  add_subdirectory(${folder})
endforeach()

crowfly_library(crowfly_gateway
  PUBLIC crowfly_api crowfly_target
  PRIVATE CLI11::CLI11 PkgConfig::toml spdlog::spdlog)
target_compile_definitions(crowfly_gateway PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

add_executable(crowfly-gateway main.cpp)
target_link_libraries(crowfly-gateway PRIVATE crowfly_gateway PkgConfig::systemd spdlog::spdlog)
target_compile_definitions(crowfly-gateway PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
