crowfly_library(crowfly_layout
  PUBLIC crowfly_platform
  PRIVATE Boost::headers OpenSSL::Crypto PkgConfig::isal fmt::fmt)
target_include_directories(crowfly_layout SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
