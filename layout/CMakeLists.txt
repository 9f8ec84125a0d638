crowfly_library(crowfly_layout
  PUBLIC crowfly_platform
  PRIVATE Boost::headers OpenSSL::Crypto PkgConfig::isal fmt::fmt)
