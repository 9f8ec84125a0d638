crowfly_library(crowfly_space
  PUBLIC crowfly_cluster
  PRIVATE spdlog::spdlog)
