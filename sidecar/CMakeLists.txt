crowfly_library(crowfly_sidecar
  PUBLIC crowfly_client crowfly_daemon crowfly_http
  PRIVATE PkgConfig::prometheus spdlog::spdlog)

add_executable(crowfly-sidecar main.cpp)
target_link_libraries(crowfly-sidecar PRIVATE crowfly_sidecar)
