crowfly_library(crowfly_store
  PUBLIC crowfly_auth crowfly_repair
  PRIVATE spdlog::spdlog)
