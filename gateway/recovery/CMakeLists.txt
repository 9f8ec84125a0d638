crowfly_library(crowfly_recovery
  PUBLIC crowfly_auth crowfly_blobs
  PRIVATE OpenSSL::Crypto spdlog::spdlog)
