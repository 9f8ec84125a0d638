crowfly_library(crowfly_sidecar_peers
  PUBLIC crowfly_client crowfly_sidecar_cache crowfly_http
  PRIVATE spdlog::spdlog)
