crowfly_library(crowfly_sidecar_cache
  PUBLIC crowfly_engine PkgConfig::prometheus
  PRIVATE spdlog::spdlog)
