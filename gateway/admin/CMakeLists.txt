crowfly_library(crowfly_admin
  SOURCES gauges.cpp health.cpp log.cpp metrics.cpp monitor.cpp status.cpp
  PUBLIC crowfly_http crowfly_space
  PRIVATE crowfly_backup crowfly_sigv4 crowfly_store nlohmann_json::nlohmann_json PkgConfig::prometheus spdlog::spdlog)
target_compile_definitions(crowfly_admin PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
