crowfly_library(crowfly_sidecar_s3
  PUBLIC crowfly_client crowfly_http PkgConfig::prometheus
  PRIVATE crowfly_daemon OpenSSL::SSL spdlog::spdlog)
