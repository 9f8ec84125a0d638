crowfly_library(crowfly_repair
  PUBLIC crowfly_blobs
  PRIVATE spdlog::spdlog)
