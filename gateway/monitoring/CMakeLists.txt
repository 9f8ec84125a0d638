crowfly_library(crowfly_monitoring
  PUBLIC crowfly_http crowfly_space
  PRIVATE crowfly_recovery nlohmann_json::nlohmann_json PkgConfig::prometheus spdlog::spdlog)
target_compile_definitions(crowfly_monitoring PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
