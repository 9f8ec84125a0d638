crowfly_library(crowfly_blobs
  PUBLIC crowfly_space
  PRIVATE spdlog::spdlog)
