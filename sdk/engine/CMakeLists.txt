crowfly_library(crowfly_engine
  PUBLIC crowfly_protocol crowfly_fabric
  PRIVATE Boost::headers)
