crowfly_library(crowfly_store
  PUBLIC crowfly_repair
  PRIVATE spdlog::spdlog)
