crowfly_library(crowfly_sidecar_mount
  FOLDERS kernel reading tree writing
  PUBLIC crowfly_client
  PRIVATE PkgConfig::fuse PkgConfig::prometheus fmt::fmt spdlog::spdlog)
target_compile_definitions(crowfly_sidecar_mount PRIVATE FUSE_USE_VERSION=314)
