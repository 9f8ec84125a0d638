crowfly_library(crowfly_recovery
  PUBLIC crowfly_auth crowfly_store
  PRIVATE spdlog::spdlog)
