add_subdirectory(target)
add_subdirectory(catalog)
add_subdirectory(space)
add_subdirectory(store)
add_subdirectory(http)
add_subdirectory(auth)
add_subdirectory(access)
add_subdirectory(backup)
add_subdirectory(admin)
add_subdirectory(s3)

crowfly_library(crowfly_gateway
  SOURCES catalog_choice.cpp local_devices.cpp serve.cpp
  PUBLIC crowfly_s3 crowfly_target
  PRIVATE spdlog::spdlog)

add_executable(crowfly-gateway main.cpp settings.cpp)
target_link_libraries(crowfly-gateway PRIVATE crowfly_gateway CLI11::CLI11 PkgConfig::systemd PkgConfig::toml
                                             spdlog::spdlog)
target_compile_definitions(crowfly-gateway PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
