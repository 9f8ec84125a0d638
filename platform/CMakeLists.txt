crowfly_library(crowfly_platform
  PUBLIC Threads::Threads
  PRIVATE Boost::url OpenSSL::Crypto fmt::fmt)
