crowfly_library(crowfly_auth
  PUBLIC crowfly_catalog
  PRIVATE Boost::headers)
