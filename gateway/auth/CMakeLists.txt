crowfly_library(crowfly_auth
  PUBLIC crowfly_protocol
  PRIVATE Boost::headers)
