crowfly_library(crowfly_monitoring
  PUBLIC crowfly_cluster crowfly_http
  PRIVATE crowfly_recovery crowfly_repair nlohmann_json::nlohmann_json PkgConfig::prometheus spdlog::spdlog)
target_compile_definitions(crowfly_monitoring PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
