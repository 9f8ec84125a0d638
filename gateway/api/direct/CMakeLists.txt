crowfly_library(crowfly_direct_api
  PUBLIC crowfly_api crowfly_monitoring crowfly_space
  PRIVATE fmt::fmt)
